"""The names that qidf gives to clones and markers, and finding an index's relatives by them.

Each name begins with the index's own, so that a role for `code*` covers them.
"""

import re
import secrets
from collections.abc import Iterable

from more_itertools import chunked

from qidf.cluster.client import Cluster
from qidf.cluster.request import Json
from qidf.cluster.target import Index, describe

LOCK = re.compile(r"-qidf-lock-[0-9a-f]{12}$")
TICKET = re.compile(r"-qidf-[0-9a-f]{6}-ready$")


def base_name(index: str) -> str:
    return re.sub(r"-qidf-[0-9a-f]{6}$", "", index)


def clone_name(index: str) -> str:
    return f"{base_name(index)}-qidf-{secrets.token_hex(3)}"


def ticket_name(clone: str) -> str:
    return f"{clone}-ready"


def lock_name(index: str) -> str:
    return f"{base_name(index)}-qidf-lock-{secrets.token_hex(6)}"


def user_aliases(index: Index) -> Json:
    return {name: options for name, options in index.aliases.items() if not (LOCK.search(name) or TICKET.search(name))}


def relatives(cluster: Cluster, indices: Iterable[str]) -> list[Index]:
    """The indices, those they were cloned from, and their other clones."""
    bases = sorted(set(map(base_name, indices)))
    patterns = (",".join(f"{base},{base}-qidf-*" for base in batch) for batch in chunked(bases, 6))
    return [index for pattern in patterns for index in describe(cluster, pattern, "all", missing_ok=True)]


def is_leftover(index: Index) -> bool:
    """Whether a relative is one that the clone route set aside."""
    return index.settings.get("index.hidden") == "true" and not user_aliases(index)
