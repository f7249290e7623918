"""Tembr tells who is speaking and whether a voice sounds male or female."""

import os

# Both libraries report to their makers unless these are set before they are first imported, and
# every entry point comes through here first.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
