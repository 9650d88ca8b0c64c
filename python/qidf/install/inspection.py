"""What is installed on a target, and what needs attention."""

from collections.abc import Iterator
from datetime import datetime

from pydantic import BaseModel

from qidf.cluster import administration as admin
from qidf.cluster.client import Cluster, connect
from qidf.cluster.target import Index, Target
from qidf.errors import QidfError
from qidf.install import concurrent_search
from qidf.install.journal import journals_on
from qidf.install.names import is_leftover, relatives
from qidf.install.operations import indices_behind
from qidf.install.restoring import stopping_point
from qidf.recommend.predictor import predict, within_sampling_error
from qidf.recommend.presets import PresetName, Recipe, checked_preset
from qidf.recommend.profile import IndexProfile
from qidf.recommend.profiling import profile_of
from qidf.similarity.record import Record, Route, records_of
from qidf.weighting import IdfForm


class Installed(BaseModel):
    similarity: str
    field: str
    q: float
    preset: PresetName | None
    idf: IdfForm
    scale: float
    via: Route
    installed_at: datetime


class IndexStatus(BaseModel):
    name: str
    open: bool
    write_blocked: bool
    installs: list[Installed]


class Leftover(BaseModel):
    name: str
    bytes: int | None
    delete: str


class Status(BaseModel):
    index: str
    #: Whether every index of the target has an install.
    installed: bool
    #: None unless all installs share one.
    q: float | None
    indices: list[IndexStatus]
    #: A change that is under way, or that stopped part-way.
    unfinished: str | None
    drift: list[str]
    #: What would rank better, though nothing is wrong.
    advice: str | None
    leftovers: list[Leftover]

    @property
    def problem(self) -> str | None:
        """Why the install is not in order, for monitoring. A leftover is no reason."""
        if self.unfinished:
            return f"A change to `{self.index}` is unfinished."
        if not self.installed:
            bare = ", ".join(f"`{index.name}`" for index in self.indices if not index.installs)
            return f"qidf is not installed on {bare}."
        return f"The install on `{self.index}` has drifted." if self.drift else None


def _drift(cluster: Cluster, name: str, indices: list[Index], closed: list[str]) -> Iterator[str]:
    records = [(index, record) for index in indices for record in records_of(index).values()]
    for index, record in records:
        for key in record.changed_by_hand(index):
            yield f"{key} of `{index.name}` was changed by hand. Install again to repair it, or roll back."
    if bare := [index.name for index in indices if records and not records_of(index)]:
        yield f"{', '.join(bare)} still score by BM25, on another scale than the rest. Install again to cover them."
    scorings = {(record.field, Recipe.of(record.formula), record.formula.scale) for _, record in records}
    if len(scorings) > len({field for field, *_ in scorings}):
        yield "The indices score with different formulas or scales. Install again to give them one."
    if not records or closed:
        return
    if cluster.engine.collects_in_parallel and concurrent_search.would_use_threads(
        cluster, indices, admin.ClusterSettings(cluster)
    ):
        yield "A shard is now searched on several threads, where the script can give wrong scores. Install again."
    for field, record in {record.field: record for _, record in records}.items():
        # The recipe was chosen for all the indices of one plan together, so it is checked only on all of them.
        together = [i for i, r in records if (r.field, r.installed_at) == (field, record.installed_at)]
        if len(together) < record.indices:
            continue
        try:
            profile = profile_of(Target.resolve(cluster, name, field, together))
        except QidfError as error:
            yield f"Could not check whether q still fits `{field}`: {error}"
            continue
        if profile and _no_longer_fits(record, profile):
            yield (
                f"The index has changed since the install: it suggested {_suggested_then(record)} for `{field}` then, "
                f"and suggests {predict(profile)} now. Run `qidf install-similarity {name}` again."
            )


def _suggested_then(record: Record) -> Recipe:
    return Recipe(record.index_q, checked_preset(record.index_preset))


def _no_longer_fits(record: Record, profile: IndexProfile) -> bool:
    now, then = within_sampling_error(profile), _suggested_then(record)
    if record.version == 1:
        # Its q came from other rules, so only whether to install at all can be compared.
        return all(recipe.is_bm25 != then.is_bm25 for recipe in now)
    return now.isdisjoint({then, Recipe.of(record.formula)})


def _advice(name: str, indices: list[Index]) -> str | None:
    if all(record.version > 1 for index in indices for record in records_of(index).values()):
        return None
    return (
        f"This install is older than presets, which rank typed questions better. `qidf recommend-q {name}` names one."
    )


def _leftover(cluster: Cluster, index: Index) -> Leftover:
    try:
        statistics = admin.index_statistics(cluster, index.name, "store")
    except QidfError:
        statistics = None  # An abandoned clone's shards may never have started.
    size = statistics["total"].get("store", {}).get("size_in_bytes") if statistics else None
    return Leftover(name=index.name, bytes=size, delete=str(admin.delete_index(index.name)))


def status(cluster: object, index: str) -> Status:
    connected = connect(cluster)
    indices = indices_behind(connected, index)
    names = [one.name for one in indices]
    closed = admin.closed_among(connected, index, names)
    states = [
        IndexStatus(
            name=one.name,
            open=one.name not in closed,
            write_blocked=one.settings.get(admin.WRITE_BLOCK) == "true",
            installs=[
                Installed(
                    **dict(record),
                    **vars(Recipe.of(record.formula)),
                    idf=record.formula.form,
                    scale=record.formula.scale,
                )
                for record in records_of(one).values()
            ],
        )
        for one in indices
    ]
    unfinished = None
    for journal in journals_on(connected, names):
        state = "stopped" if journal.is_abandoned else "is at work, or stopped,"
        unfinished = (
            f"The {journal.action} by process {journal.process} on {journal.host} {state} {stopping_point(journal)}. "
            f"To settle it, run that command again, or `qidf rollback {index}`."
        )
    qs = {install.q for state in states for install in state.installs}
    # While a change is unfinished, its clone is no leftover.
    spare = [] if unfinished else [r for r in relatives(connected, names) if r.name not in names and is_leftover(r)]
    return Status(
        index=index,
        installed=all(state.installs for state in states),
        q=qs.pop() if len(qs) == 1 else None,
        indices=states,
        unfinished=unfinished,
        drift=[] if unfinished else list(_drift(connected, index, indices, closed)),
        advice=_advice(index, indices),
        leftovers=[_leftover(connected, one) for one in spare],
    )
