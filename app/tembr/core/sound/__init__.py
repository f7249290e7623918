"""Filterbanks, pitch, quality, speech detection and timed speech."""
