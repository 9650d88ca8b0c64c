"""Connecting, the engines' differences, and their errors turned into ours. Knows nothing of q."""
