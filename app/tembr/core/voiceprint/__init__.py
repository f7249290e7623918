"""Embeddings, their scores and calibration, and the verdict."""
