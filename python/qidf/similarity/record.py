"""The install record: what qidf changed and what stood there before, kept in the index's own settings."""

import hashlib
from datetime import datetime
from typing import Literal

import orjson
from pydantic import BaseModel, ValidationError

from qidf.cluster.target import Index
from qidf.errors import QidfError
from qidf.weighting import Formula

#: 2 added presets. A record of format 1 is one with none.
FORMAT_VERSION = 2
Route = Literal["in-place", "clone"]
#: Flat settings. None stands for a key that is not set.
Settings = dict[str, str | None]


class Record(BaseModel, frozen=True):
    version: int = FORMAT_VERSION
    similarity: str
    field: str
    formula: Formula
    via: Route
    installed_at: datetime
    #: What the index alone suggested at the time, to tell later whether the index has moved on.
    index_q: float
    index_preset: str | None = None
    #: How many indices the target had.
    indices: int
    #: A digest of each setting that qidf wrote, to notice a change by hand.
    written: dict[str, str]
    #: The settings that a rollback restores, as they were before the first install.
    previous: Settings
    #: The cluster settings that qidf changed for this index, as they were, by scope.
    previous_cluster: dict[str, Settings] = {}

    @property
    def key(self) -> str:
        # The scripted type keeps keys that it does not know, so the record changes in one request with the scripts.
        return f"index.similarity.{self.similarity}.qidf_record"

    def changed_by_hand(self, index: Index) -> list[str]:
        return [key for key, written in self.written.items() if digest(index.settings.get(key)) != written]


def digest(value: str | None) -> str:
    return hashlib.sha256(str(value).encode()).hexdigest()[:12]


def records_of(index: Index) -> dict[str, Record]:
    """The index's records, by the name of the similarity."""
    records = {}
    for key, text in index.settings.items():
        if key.startswith("index.similarity.") and key.endswith(".qidf_record"):
            try:
                if (version := orjson.loads(text)["version"]) > FORMAT_VERSION:
                    raise QidfError(
                        f"A newer qidf wrote the record in `{index.name}` (format {version}). Upgrade qidf."
                    )
                record = Record.model_validate_json(text)
            except (ValidationError, orjson.JSONDecodeError, KeyError, TypeError):
                raise QidfError(
                    f"The setting {key} of `{index.name}` is not a record that qidf wrote. "
                    "docs/installing.md shows how to restore BM25 by hand."
                ) from None
            records[record.similarity] = record
    return records
