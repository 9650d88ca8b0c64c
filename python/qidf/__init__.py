"""Better code search on an existing Elasticsearch or OpenSearch index, with no reindex."""

import lazy_loader

# The API is listed in __init__.pyi. Each name loads on first use, so that the command line starts quickly.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
