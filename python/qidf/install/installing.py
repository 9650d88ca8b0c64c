"""The plan of an install."""

from dataclasses import replace
from datetime import UTC, datetime

import numpy as np

from qidf.cluster import administration as admin
from qidf.cluster.target import Index, Target
from qidf.install import checks, concurrent_search
from qidf.install.effects import consequences, side_effects, similarity_of
from qidf.install.plan import ChangeOptions, Plan
from qidf.install.routes import SettingsChange, add_route
from qidf.install.scale import scale_from_queries, scale_from_sample
from qidf.install.steps import Verify
from qidf.recommend.predictor import NOTICEABLE_Q
from qidf.recommend.presets import Recipe
from qidf.recommend.recommendation import GivenEvidence, recommend
from qidf.recommend.result import Recommendation
from qidf.similarity.probe import probe
from qidf.similarity.record import Record, Settings, digest, records_of
from qidf.similarity.scripts import similarity_settings
from qidf.statistics.hapax import sample_of
from qidf.statistics.sample import Sample
from qidf.statistics.shards import ShardStatistics
from qidf.weighting import Formula, IdfForm

PROBE_TERMS = 5


def _probe_terms(sample: Sample) -> dict[int, list[str]]:
    """For each index that has text, a few of its terms. Common ones, since the journal would expose a rare secret."""
    shards, terms = sample.shards, list(sample.vocabulary)
    common = [terms[at] for at in sample.df.argsort()[::-1][:100]]
    table, found = shards.frequencies(common), {}
    for at in {shard.index for shard in shards.shards}:
        df = table[[shard.index == at for shard in shards.shards]].sum(axis=0)
        if held := [term for term, count in zip(common, df, strict=True) if count]:
            found[at] = held[-PROBE_TERMS:]
    return found


def _bm25_formulas(target: Target, terms: dict[int, list[str]], records: list[Record | None]) -> list[Formula]:
    """Each index's BM25. Whether the engine multiplies by (k1 + 1) is read from a real search, not assumed."""
    seen = {}
    for at, (index, record) in enumerate(zip(target.indices, records, strict=True)):
        if known := record or probe(target.cluster, index.name, target.field, terms.get(at, ())):
            seen[at] = known.formula.bm25
    multiplies = any(formula.gain != 1 for formula in seen.values())

    def from_settings(index: Index) -> Formula:
        prefix = f"index.similarity.{similarity_of(index, target.field)}"
        k1, b = float(index.settings.get(f"{prefix}.k1", 1.2)), float(index.settings.get(f"{prefix}.b", 0.75))
        return Formula(k1=k1, b=b, gain=k1 + 1 if multiplies else 1.0)

    return [seen.get(at) or from_settings(index) for at, index in enumerate(target.indices)]


def _before_qidf(index: Index, similarity: str, written: Settings) -> Settings:
    """The settings that a rollback restores. After an earlier install, they come from its record."""
    prefix, records = f"index.similarity.{similarity}.", records_of(index)
    if similarity in records:
        previous = dict(records[similarity].previous)
    else:
        previous = {key: value for key, value in index.settings.items() if key.startswith(prefix)}
    earlier = {key: value for record in records.values() for key, value in record.previous.items()}
    shared = (key for key in written if not key.startswith(prefix))
    return {key: earlier.get(key, index.settings.get(key)) for key in shared} | previous


def _chosen(advice: Recommendation, installed: list[Formula]) -> Recipe:
    """The recommended recipe. The paper's q is an estimate, so an installed q within its error is kept instead."""
    near = (Recipe(one.q) for one in installed if not one.preset and abs(one.q - advice.q) <= NOTICEABLE_Q + 1e-9)
    return next(near, advice.recipe) if advice.evidence == "paper" else advice.recipe


def plan_install(
    target: Target, given: Recipe | None, form: IdfForm, evidence: GivenEvidence, options: ChangeOptions
) -> Plan:
    """`given` is None for the recommended recipe."""
    cluster, queries = target.cluster, list(evidence.given.queries.values())
    records = [records_of(index).get(similarity_of(index, target.field)) for index in target.indices]
    installed = [record.formula for record in records if record]
    sample = sample_of(ShardStatistics(target))
    advice = recommend(sample, evidence if given is None else GivenEvidence(), form)
    plan = Plan(action="install", summary="", recommendation=advice if given is None else None)
    if given is None and advice.recipe.is_bm25:
        offer = f" qidf is installed: `qidf rollback {target.name}` restores BM25." if installed else ""
        plan.q, plan.summary = 1.0, f"`{target.name}` is best left alone on plain BM25. Nothing was changed.{offer}"
        return plan
    recipe = given or _chosen(advice, installed)
    plan.q, plan.preset = recipe.q, recipe.preset
    terms = _probe_terms(sample)
    bm25 = _bm25_formulas(target, terms, records)
    # A preset leaves short fields on BM25. The limit must lie below this field's mean length on every shard.
    shortest = float(np.min(sample.shards.tokens / np.maximum(sample.shards.documents, 1)))
    wanted = recipe.formula(bm25[0], form, shortest)
    same = (one for one in installed if (one.q, one.preset, one.form) == (wanted.q, wanted.preset, form))
    if kept := next((one for one in same if one.short_field <= 0.75 * shortest), None):
        plan.scale, wanted = kept.scale, kept
    elif queries:
        plan.scale, plan.score_spread = scale_from_queries(sample, queries, recipe, form)
    else:
        plan.scale = scale_from_sample(sample, wanted)
    settings = admin.ClusterSettings(cluster)
    relying, unseen = concurrent_search.relying_on_switch(cluster)
    cluster_before = next(iter(relying.values()), {})
    if concurrent_search.would_use_threads(cluster, target.indices, settings):
        plan.steps.append(switch := concurrent_search.switch(settings))
        plan.add_findings([concurrent_search.THREADED_SHARD], options)
        cluster_before = cluster_before or switch.old
    changes = []
    for at, (index, earlier) in enumerate(zip(target.indices, records, strict=True)):
        name = similarity_of(index, target.field)
        formula = replace(recipe.formula(bm25[at], form), scale=plan.scale, short_field=wanted.short_field)
        written: Settings = {**similarity_settings(name, formula), **cluster.engine.serial_search_settings}
        record = Record(
            similarity=name,
            field=target.field,
            formula=formula,
            via=options.via or "in-place",
            installed_at=datetime.now(UTC).replace(microsecond=0),
            index_q=advice.index_q,
            index_preset=advice.index_preset,
            indices=len(target.indices),
            written={key: digest(value) for key, value in written.items()},
            previous=_before_qidf(index, name, written),
            previous_cluster=cluster_before,
        )
        new = written | {record.key: record.model_dump_json()}
        plan.template_settings = plan.template_settings or new
        if not earlier or plan.steps or any(index.settings.get(key) != value for key, value in written.items()):
            verify = (
                Verify(index=index.name, field=target.field, terms=terms[at], formula=formula) if at in terms else None
            )
            changes.append(SettingsChange(index, new, verify))
    if not changes:
        plan.summary = f"{recipe} ({form}) is already installed on `{target.name}`. Nothing to do."
        return plan
    plan.summary = f"Install {recipe} ({form} IDF) on `{target.field}` of `{target.name}`, on {cluster.engine}"
    plan.add_findings([*checks.for_scripts(settings), *side_effects(target, queries)], options)
    if concurrent_search.is_off(settings) and not cluster_before:
        # Parallel collection is off, perhaps for an install that this role cannot see. Unless this install records
        # that it relies on that too, the other's rollback would turn it on again.
        plan.add_findings(unseen, options)
    add_route(plan, cluster, target.name, changes, options, settings)
    plan.notes += consequences(target, replace(wanted, scale=plan.scale), bool(queries))
    return plan
