"""The example recordings, installed as `tembr.examples`."""
