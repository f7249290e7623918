"""Chooses the spectrum method's bands and pooled covariance."""
