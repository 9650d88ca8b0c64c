"""Choosing q from the best evidence at hand."""
