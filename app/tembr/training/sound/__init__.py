"""Trains the speech detector."""
