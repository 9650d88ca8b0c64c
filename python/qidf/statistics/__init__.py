"""What the index holds: term vectors, document frequencies and the hapax density."""
