"""Ranking with a lexicon: what to search for, and how to order what comes back. Pure."""
