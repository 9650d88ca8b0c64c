"""Reading text: words, the parts of identifiers, declared names and paths. Pure."""
