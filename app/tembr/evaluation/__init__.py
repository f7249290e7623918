"""Manifests in, metrics and reports out."""
