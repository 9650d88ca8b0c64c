"""The two routes by which new settings reach an index, as lists of steps."""

from collections.abc import Collection
from dataclasses import dataclass

from qidf.cluster import administration as admin
from qidf.cluster.client import Cluster
from qidf.cluster.target import Index
from qidf.install import checks
from qidf.install.clone_steps import WRITE_BLOCK, AwaitCopy, BlockWrites, Clone, SwapAliases
from qidf.install.journal import AnyStep
from qidf.install.lineage import clone_name, user_aliases
from qidf.install.plan import Choices, Plan
from qidf.install.steps import Adjust, Reconfigure, Verify
from qidf.similarity.record import Settings

HIDDEN = "index.hidden"
#: A clone does not inherit these, or should not.
CARRIED_OVER = ("index.number_of_replicas", "index.auto_expand_replicas", WRITE_BLOCK)


@dataclass(frozen=True)
class Change:
    index: Index
    new: Settings
    verify: Verify | None = None

    @property
    def old(self) -> Settings:
        return {key: self.index.settings.get(key) for key in self.new}


def _in_place(cluster: Cluster, changes: list[Change], closed: Collection[str]) -> list[AnyStep]:
    steps: list[AnyStep] = []
    for change in changes:
        name, reopen = change.index.name, cluster.engine.reopens
        steps.append(
            Reconfigure(index=name, new=change.new, old=change.old, reopen=reopen, stays_closed=name in closed)
        )
        steps += [change.verify] if change.verify else []
    return steps


def _by_clone(cluster: Cluster, changes: list[Change], seconds: float) -> list[AnyStep]:
    clones = {change.index.name: clone_name(change.index.name) for change in changes}
    copy: list[AnyStep] = []
    prepare: list[AnyStep] = []
    hide: list[AnyStep] = []
    show: list[AnyStep] = []
    for change in changes:
        name, current = change.index.name, change.index.settings
        clone, wait = clones[name], AwaitCopy(index=name, clone=clones[name])
        hidden: Settings = {HIDDEN: "true"}
        settings = {key: current.get(key) for key in CARRIED_OVER if key in current or key == WRITE_BLOCK} | hidden
        # A clone can gain settings as it is made, but cannot lose any.
        gains_only = None not in change.new.values()
        copy.append(BlockWrites(index=name, old=current.get(WRITE_BLOCK), seconds=seconds))
        copy.append(
            Clone(index=name, clone=clone, settings=settings | (change.new if gains_only else {}), expected=change.old)
        )
        prepare.append(wait)
        if not gains_only:
            reopen = cluster.engine.reopens
            prepare += [Reconfigure(index=clone, new=change.new, old=change.old, reopen=reopen, is_clone=True), wait]
        prepare += [change.verify.model_copy(update={"index": clone})] if change.verify else []
        visible = {HIDDEN: current.get(HIDDEN)}
        hide.append(Adjust(index=name, new=hidden, old=visible, purpose=f"Hide `{name}` from wildcards"))
        show.append(Adjust(index=clone, new=visible, old=hidden, purpose=f"Show `{clone}` to wildcards"))
    aliases = {change.index.name: user_aliases(change.index) for change in changes}
    return [*copy, *prepare, *hide, SwapAliases(clones=clones, aliases=aliases), *show]


def add_route(
    plan: Plan,
    cluster: Cluster,
    name: str,
    changes: list[Change],
    choices: Choices,
    settings: admin.ClusterSettings,
    closed: Collection[str] = (),
) -> None:
    """Add the chosen route's steps to the plan, with its checks and what it costs."""
    indices = [change.index for change in changes]
    plan.indices = [index.name for index in indices]
    plan.weigh(list(checks.for_any_route(cluster, indices)), choices)
    if choices.via == "clone" and not closed:
        plan.weigh(list(checks.for_clone(cluster, name, indices, settings)), choices)
        plan.steps += _by_clone(cluster, changes, choices.max_write_block)
        closing = list(checks.for_closing(cluster, settings, "A rollback needs that allowed for a moment"))
        if any(isinstance(step, Reconfigure) for step in plan.steps):
            plan.weigh(closing, choices)
        else:
            plan.notes += [finding.message for finding in closing]
        plan.notes += [
            "Reads through the alias never fail. Writes are rejected with 403 until the swap, for at most "
            f"{choices.max_write_block:g} s, and clients do not retry a 403 by themselves.",
            "The old index stays, hidden and write-blocked, until you delete it; `qidf status` shows how. "
            "Whatever names it directly, and not by the alias, keeps reading it.",
        ]
    else:
        if serving := [index for index in indices if index.name not in closed]:
            plan.weigh(list(checks.for_in_place(cluster, serving, settings)), choices)
            plan.notes.append(
                "Reads and writes fail for a moment, usually under a second for each index, and wildcard searches "
                "come back empty meanwhile. --via clone keeps reads up."
            )
        plan.steps += _in_place(cluster, changes, closed)
