"""The two routes by which new settings reach an index, as lists of steps."""

from collections.abc import Collection
from dataclasses import dataclass

from qidf.cluster import administration as admin
from qidf.cluster.client import Cluster
from qidf.cluster.target import Index
from qidf.install import checks
from qidf.install.journal import AnyStep
from qidf.install.plan import ChangeOptions, Plan
from qidf.install.stand_in import ClonePair, HandBack, StandIn
from qidf.install.steps import Reconfigure, Verify
from qidf.similarity.record import Settings


@dataclass(frozen=True)
class SettingsChange:
    index: Index
    new: Settings
    verify: Verify | None = None

    @property
    def old(self) -> Settings:
        return {key: self.index.settings.get(key) for key in self.new}


def _in_place(cluster: Cluster, changes: list[SettingsChange], closed: Collection[str]) -> list[AnyStep]:
    steps: list[AnyStep] = []
    for change in changes:
        name, reopen = change.index.name, cluster.engine.reopens
        steps.append(
            Reconfigure(index=name, new=change.new, old=change.old, reopen=reopen, stays_closed=name in closed)
        )
        steps += [change.verify] if change.verify else []
    return steps


def add_route(
    plan: Plan,
    cluster: Cluster,
    name: str,
    changes: list[SettingsChange],
    options: ChangeOptions,
    settings: admin.ClusterSettings,
    closed: Collection[str] = (),
) -> None:
    """Add the chosen route's steps to the plan, with its checks and what it costs."""
    indices = [change.index for change in changes]
    plan.indices = [index.name for index in indices]
    serving = [index for index in indices if index.name not in closed]
    by_clone = options.via == "clone" and not closed
    plan.add_findings(list(checks.for_any_route(cluster, indices)), options)
    if serving:
        plan.add_findings(list(checks.for_restarting(cluster, serving, settings)), options)
        plan.add_findings(list(checks.for_document_security(cluster, serving, by_clone)), options)
    steps = _in_place(cluster, changes, closed)
    if by_clone:
        plan.add_findings(list(checks.for_clone(cluster, name, indices, settings)), options)
        pairs = [ClonePair.of(index) for index in indices]
        steps = [StandIn(pairs=pairs, seconds=options.max_write_block), *steps, HandBack(pairs=pairs)]
        plan.notes += [
            "Reads through the alias never fail. Writes are rejected with 403 until the aliases are back, and "
            "clients do not retry a 403 by themselves.",
            "The index keeps its name, and nothing is left over. Whatever names it directly, and not by an alias, "
            "fails for a moment.",
        ]
    elif serving:
        plan.notes.append(
            "Reads and writes fail for a moment, usually under a second for each index, and wildcard searches "
            "come back empty meanwhile. --via clone keeps reads up."
        )
    plan.steps += steps
