"""Scoring queries as an install would, with no change to the index."""
