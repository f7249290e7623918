"""Manifests in, model files out."""
