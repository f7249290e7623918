"""The built-in model files, installed as `tembr.models`."""
