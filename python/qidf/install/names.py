"""The names that qidf gives to clones and markers, and finding an index's relatives by them.

Each name begins with the index's own, so that a role for `code*` covers them.
"""

import re
import secrets
from collections.abc import Collection

from more_itertools import chunked

from qidf.cluster import administration as admin
from qidf.cluster.client import Cluster
from qidf.cluster.request import Json
from qidf.cluster.target import Index, describe

LOCK = re.compile(r"-qidf-lock-[0-9a-f]{12}$")
TICKET = re.compile(r"-qidf-[0-9a-f]{6}-ready$")


def base_name(index: str) -> str:
    return re.sub(r"-qidf-[0-9a-f]{6}$", "", index)


def clone_name(index: str) -> str:
    # Never all digits, or a rollover would take the clone's name for the latest of a series.
    return f"{base_name(index)}-qidf-c{secrets.token_hex(3)[1:]}"


def ticket_name(clone: str) -> str:
    """A hidden alias on the clone. The request that moves the aliases must remove it, and fails if it is gone.

    So removing it first cancels a move that is still in flight.
    """
    return f"{clone}-ready"


def lock_name(index: str) -> str:
    return f"{base_name(index)}-qidf-lock-{secrets.token_hex(6)}"


def user_aliases(index: Index) -> Json:
    return {name: options for name, options in index.aliases.items() if not (LOCK.search(name) or TICKET.search(name))}


def relatives(cluster: Cluster, indices: Collection[str]) -> list[Index]:
    """The indices, those they were cloned from, and their other clones."""
    bases = sorted(set(map(base_name, indices)))
    patterns = (",".join(f"{base},{base}-qidf-*" for base in batch) for batch in chunked(bases, 6))
    found = [index for pattern in patterns for index in describe(cluster, pattern, "all", missing_ok=True)]
    # A request with a wildcard leaves out what the role may not see, where any other would answer 403.
    if unseen := set(indices) - {index.name for index in found}:
        raise admin.not_shown(min(unseen), "indices:admin/get")
    return found


def is_leftover(index: Index) -> bool:
    """Whether one of `relatives` is hidden and has no alias, as a clone that nothing uses is."""
    return index.settings.get(admin.HIDDEN) == "true" and not user_aliases(index)
