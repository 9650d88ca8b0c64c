"""Better code search on an existing Elasticsearch or OpenSearch index, with no reindex."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from qidf.api import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:
        # The API loads on first use, so that the command line starts quickly.
        if name in ("api", "progress", "weighting"):
            return importlib.import_module(f"qidf.{name}")
        return getattr(importlib.import_module("qidf.api"), name)
