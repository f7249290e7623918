"""Trains the tree UBM, the code table and the fusion."""
