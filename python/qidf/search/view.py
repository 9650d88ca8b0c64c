"""All that a searcher has learned about the index. It expires as a whole."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from qidf.cluster.client import Cluster
from qidf.cluster.dsl import statistics_of
from qidf.cluster.request import Json
from qidf.cluster.searching import hits_of, search, search_many
from qidf.cluster.target import Target, describe_readable
from qidf.lexicon.file import Lexicon
from qidf.search.clauses import heaviest_first, pruned, within
from qidf.search.expanded import Expander
from qidf.search.field import SearchedField
from qidf.search.plan import Plan
from qidf.search.wanted import path_field
from qidf.weighting import Formula, IdfForm


class View:
    def __init__(
        self, cluster: Cluster, name: str, fields: Sequence[tuple[str | None, float]], room: int, lexicon: Path | None
    ) -> None:
        self.made, self.outdated = time.monotonic(), False
        opened = Lexicon(lexicon) if lexicon else None
        indices = describe_readable(cluster, name)
        if opened:
            fields = [(field or opened.header.field, weight) for field, weight in fields]
            opened.check(name, indices, [field for field, _ in fields if field])
        self.targets = [Target.resolve(cluster, name, field, indices) for field, _ in fields]
        weights = [weight for _, weight in fields]
        self.fields = [SearchedField(t, w, room // len(fields)) for t, w in zip(self.targets, weights, strict=True)]
        self.path = path_field(self.targets[0])
        self.expander = Expander(opened, self.fields, room) if opened else None
        self.notes: list[str] = []
        if opened and opened.is_of_another_generation(indices):
            self.notes.append(f"`{name}` was replaced after {lexicon} was built. Run `qidf lexicon refresh`.")

    @property
    def _parameters(self) -> dict[str, str]:
        """A boost undoes the engine's weight only if every shard weighs a term by its index-wide df."""
        return statistics_of(index_wide=self.targets[0].shards > 1)

    def send(self, bodies: list[Json], per_request: int) -> list[list[Json]]:
        """The hits of each search. Marks the view as outdated if the index no longer scores as it did."""
        cluster, name = self.targets[0].cluster, self.targets[0].name
        checks = [(field.scoring, check) for field in self.fields if (check := field.scoring.check())]
        if len(bodies) == 1 and not checks:
            return [hits_of(search(cluster, name, bodies[0], **self._parameters))]
        searches = [*(({}, check) for _, check in checks), *((self._parameters, body) for body in bodies)]
        replies = search_many(cluster, name, searches, per_request + len(checks))
        for scoring, _ in checks:
            self.outdated |= not scoring.holds(next(replies))
        return [hits_of(reply) for reply in replies]

    def plans(
        self, texts: Sequence[str], q: float | Callable[[], float], form: IdfForm, most: int, prune_to: int | None
    ) -> list[Plan]:
        """`q` is called for only where nothing is installed, and there is something to rank."""
        looked_up = [field.look_up(texts, most // len(self.fields) // field.clause_cost) for field in self.fields]
        if not callable(q):
            chosen = q
        elif installed := next(filter(None, (field.scoring.installed for field in self.fields)), None):
            chosen, form = installed.q, installed.form
        else:
            chosen = q() if any(field.scoring.formulas for field in self.fields) else 1.0
        formulas = [_wanted(field.scoring.current, chosen, form) for field in self.fields]
        if len({formula.scale for formula in formulas}) > 1:
            formulas = [replace(formula, scale=1.0) for formula in formulas]
        plans = []
        for at in range(len(texts)):
            each = zip(self.fields, looked_up, formulas, strict=True)
            terms = heaviest_first([t for field, (stacks, df), f in each for t in field.terms(stacks[at], df, f)])
            whole = within(terms, most)
            plans.append(Plan(chosen, terms, whole, whole if prune_to is None else pruned(whole, prune_to)))
        return plans


def _wanted(current: Formula, q: float, form: IdfForm) -> Formula:
    """The installed formula keeps its scale, so that its scores are the same as through `match`."""
    return current if (current.q, current.form) == (q, form) else replace(current, q=q, form=form, scale=1.0)
