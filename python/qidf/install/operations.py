"""Install and roll back: plan, confirm, apply."""

from collections.abc import Callable, Collection
from typing import Literal

from qidf.cluster import administration as admin
from qidf.cluster.client import Cluster, connect
from qidf.cluster.target import Index, Target, describe
from qidf.errors import QidfError
from qidf.install import executor
from qidf.install.checks import READ_ONLY_ROUTE, refuse_unsupported_host
from qidf.install.installing import plan_install
from qidf.install.journal import Journal, abandoned_journal
from qidf.install.plan import ChangeOptions, Plan, Risk
from qidf.install.restoring import plan_recovery, plan_rollback
from qidf.judgments.loading import Qrels, Queries
from qidf.recommend.predictor import given_recipe
from qidf.recommend.presets import PresetName
from qidf.recommend.recommendation import GivenEvidence, Method
from qidf.similarity.record import Route
from qidf.weighting import IdfForm, checked_form

#: Sees each plan before it is applied, and stops it by raising.
Review = Callable[[Plan], None]
#: The journal of a change grows with its indices, and lives in the cluster state.
MOST_INDICES = 200


def indices_behind(cluster: Cluster, name: str) -> list[Index]:
    # Closed ones too: an install that was killed may have left one so.
    return describe(cluster, name, "open,closed")


def _change(
    cluster: Cluster, name: str, make_plan: Callable[[list[Index]], Plan], dry_run: bool, review: Review | None
) -> Plan:
    refuse_unsupported_host(cluster)
    while True:
        indices = indices_behind(cluster, name)
        if len(indices) > MOST_INDICES:
            raise QidfError(f"`{name}` is {len(indices):,} indices; the limit is {MOST_INDICES}. Name fewer at a time.")
        journal = abandoned_journal(cluster, [index.name for index in indices])
        plan = plan_recovery(journal) if journal else make_plan(indices)
        if review:
            review(plan)
        if dry_run:
            return plan
        plan.refuse_if_obstructed()
        if journal is None:
            break
        executor.recover(cluster, journal)
    if plan.steps:
        executor.execute(cluster, Journal(action=plan.action, indices=plan.indices, steps=plan.steps))
    return plan


def install_similarity(
    cluster: object,
    index: str,
    field: str | None = None,
    *,
    q: float | Literal["auto"] = "auto",
    preset: PresetName | None = None,
    idf: IdfForm = "lucene",
    via: Route = "in-place",
    queries: Queries | None = None,
    qrels: Qrels | None = None,
    method: Method = "auto",
    repo_field: str | None = None,
    allow: Collection[Risk] = (),
    max_write_block: float = 30.0,
    dry_run: bool = False,
    review: Review | None = None,
) -> Plan:
    """Make the field's searches rank by q-log IDF, and return the plan that was applied."""
    given, form = given_recipe(None if q == "auto" else q, preset), checked_form(idf)
    if preset and method == "paper":
        raise QidfError("The paper's method is plain q-log. Leave out --preset, or --method paper.")
    connected, options = connect(cluster), ChangeOptions(via, allow, max_write_block)
    evidence = GivenEvidence.of(connected, index, queries, qrels, method, repo_field)

    def make_plan(indices: list[Index]) -> Plan:
        if stream := next((one.data_stream for one in indices if one.data_stream), None):
            raise QidfError(
                f"`{stream}` is a data stream, whose old and new backing indices would score on different scales. "
                f"Use the read-only route: {READ_ONLY_ROUTE}."
            )
        for closed in admin.closed_among(connected, index, [one.name for one in indices]):
            raise QidfError(f"`{closed}` is closed, and qidf did not close it. Open it, or leave it out of the target.")
        return plan_install(Target.resolve(connected, index, field, indices), given, form, evidence, options)

    return _change(connected, index, make_plan, dry_run, review)


def rollback(
    cluster: object,
    index: str,
    *,
    via: Route | None = None,
    allow: Collection[Risk] = (),
    max_write_block: float = 30.0,
    dry_run: bool = False,
    review: Review | None = None,
) -> Plan:
    """Restore what stood before the first install. Without `via`, it takes the route that the install took."""
    connected, options = connect(cluster), ChangeOptions(via, allow, max_write_block)
    return _change(connected, index, lambda indices: plan_rollback(connected, index, indices, options), dry_run, review)
