"""Showing a plan and asking about it, for the commands that change a cluster."""

import json
import sys
from typing import get_args

import click

from qidf.cli.options import together
from qidf.cli.terminal import paragraph, say, table
from qidf.errors import QidfError
from qidf.install.operations import Review
from qidf.install.plan import Plan, Risk
from qidf.install.scale import PERCENTILES

changing = together(
    click.option("--dry-run", is_flag=True, help="Run the checks and print the requests, but change nothing."),
    click.option("--yes", "-y", is_flag=True, help="Do not ask before making the change."),
    click.option(
        "--allow", multiple=True, type=click.Choice(get_args(Risk)), help="Accept a risk that stops the plan."
    ),
    click.option(
        "--max-write-block",
        type=click.FloatRange(0.001, 86400),
        default=30.0,
        help="Seconds that the clone route may block writes while it waits for its clone.  [default: 30]",
    ),
)


def show(plan: Plan, with_requests: bool = False) -> None:
    if advice := plan.recommendation:
        paragraph(f"Recommended: {advice.recipe} (evidence: {advice.evidence}). {advice.reason}")
        say(f"h_tok is {advice.h_tok:.4f}, and the paper's q {advice.q_paper:.2f}.\n")
    if not plan.changes_cluster:
        paragraph(plan.summary)
        return
    say(f"Plan: {plan.summary}", bold=True)
    for number, step in enumerate(plan.steps, 1):
        paragraph(step.describe(), f"  {number}. ")
    say()
    for note in plan.notes:
        paragraph(note, "  - ")
    if spread := plan.score_spread:
        say("\nYour queries' top scores, by percentile:")
        rows = ([name, *(f"{score:.3g}" for score in scores)] for name, scores in spread)
        table(["", *(f"{percentile} %" for percentile in PERCENTILES)], rows)
    for obstacle in plan.obstacles:
        paragraph(obstacle, "  STOP: ")
    if with_requests and plan.requests:
        say("\nRequests, in order:\n", bold=True)
        say("\n\n".join(map(str, plan.requests)))
    if with_requests and plan.template_settings:
        say("\nSettings for the template or the code that creates this index (qidf edits no template):\n", bold=True)
        say(json.dumps(plan.template_settings, indent=2))
    say()


def reviewer(dry_run: bool, yes: bool) -> Review:
    def review(plan: Plan) -> None:
        show(plan, dry_run)
        plan.refuse_if_obstructed()
        if dry_run or yes or not plan.changes_cluster:
            return
        if not (sys.stdin and sys.stdin.isatty()):
            raise QidfError("There is no terminal to confirm the plan at. Add --yes to apply it. Nothing was changed.")
        try:
            agreed = click.confirm("Apply this plan?", err=True)
        except click.Abort:
            agreed = False
        if not agreed:
            raise QidfError("Not confirmed. Nothing was changed.")

    return review


def conclude(plan: Plan, dry_run: bool, done: str) -> None:
    if plan.changes_cluster:
        say("This was a dry run. Nothing was changed." if dry_run else done)
