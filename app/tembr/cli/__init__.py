"""The `tembr` command."""
