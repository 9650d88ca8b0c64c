"""Ranking metrics and the paired bootstrap."""
