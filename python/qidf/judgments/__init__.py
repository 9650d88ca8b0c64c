"""Queries and their relevant documents: read from files, or made from a git history or from doc comments."""
