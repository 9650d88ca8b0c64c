"""Searching by q-log IDF, with or without a lexicon, with only the right to read."""
