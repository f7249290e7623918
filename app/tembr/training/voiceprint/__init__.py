"""Trains, imports and calibrates voiceprint models."""
