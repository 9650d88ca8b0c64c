"""Measuring BM25 against q-log on judged queries, with read rights only."""
