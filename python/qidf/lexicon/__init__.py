"""The identifier lexicon: the parts of each index term, kept in a file outside the cluster."""
