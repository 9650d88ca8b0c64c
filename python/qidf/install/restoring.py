"""The plans of a rollback and of a recovery."""

from dataclasses import replace

from qidf.cluster import administration as admin
from qidf.cluster.client import Cluster
from qidf.cluster.target import Index
from qidf.install import concurrent_search
from qidf.install.journal import Journal
from qidf.install.names import user_aliases
from qidf.install.plan import ChangeOptions, Plan
from qidf.install.routes import SettingsChange, add_route
from qidf.similarity.record import Record, Settings, records_of


def _restored(index: Index, record: Record) -> Settings:
    prefix = f"index.similarity.{record.similarity}."
    # BM25 refuses keys that it does not know, so the request that restores it must also clear the script's.
    cleared: Settings = {key: None for key in index.settings if key.startswith(prefix)}
    # Any other setting that was changed by hand since the install keeps its new value.
    return cleared | {
        key: value
        for key, value in record.previous.items()
        if key.startswith(prefix) or key not in record.changed_by_hand(index)
    }


def plan_rollback(cluster: Cluster, name: str, indices: list[Index], options: ChangeOptions) -> Plan:
    changes, records = [], []
    for index in indices:
        if own := list(records_of(index).values()):
            changes.append(SettingsChange(index, {k: v for record in own for k, v in _restored(index, record).items()}))
            records += own
    if not changes:
        return Plan(action="rollback", summary=f"qidf is not installed on `{name}`. Nothing to do.")
    plan = Plan(action="rollback", summary=f"Restore the settings and scores that `{name}` had before qidf")
    settings = admin.ClusterSettings(cluster)
    closed = admin.closed_among(cluster, name, [change.index.name for change in changes])
    # Once a rollover or a deploy has taken the aliases away, a clone would have no reader to stand in for.
    aliased = any(user_aliases(change.index) for change in changes)
    options = replace(options, via=options.via or (records[0].via if aliased else "in-place"))
    add_route(plan, cluster, name, changes, options, settings, closed)
    if before := next((record.previous_cluster for record in records if record.previous_cluster), None):
        relying, unseen = concurrent_search.relying_on_switch(cluster)
        if others := sorted(relying.keys() - set(plan.indices)):
            plan.notes.append(f"Parallel collection stays off for the installs on {', '.join(others)}.")
        elif unseen or not (relying or closed):
            plan.add_findings([concurrent_search.unseen_installs(cluster)], options)
            plan.notes.append("Parallel collection stays off, since other installs may rely on that.")
        else:
            plan.steps.append(concurrent_search.switch(settings, before))
    return plan


def stopping_point(journal: Journal) -> str:
    if journal.position < 0:
        return "before its first step"
    return f"at step {journal.position + 1} of {len(journal.steps)} ({journal.steps[journal.position].describe()})"


def plan_recovery(journal: Journal) -> Plan:
    return Plan(
        action="recovery",
        summary=f"Settle the {journal.action} that process {journal.process} on {journal.host} left unfinished",
        indices=journal.indices,
        notes=[
            f"It stopped {stopping_point(journal)}.",
            "Its steps are undone, which reopens an index that it closed and lifts its write block. "
            "If it had reached its last move of the aliases, it is finished instead.",
        ],
        journal=journal,
    )
