"""BM25 and an install beside the other routes, and which of them wins."""

import re
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from qidf.cluster.searching import DocumentAddress
from qidf.errors import QidfError, UnreachableError
from qidf.evaluate.depth import DEPTHS, deep_recall
from qidf.evaluate.reindexing import estimate_reindexed
from qidf.evaluate.result import DeepRecall, HeldOutSetting, MeasuredRoute, Reindexed, RouteName
from qidf.evaluate.routes import Contender, by_formulas, by_searcher, tuned_bm25
from qidf.lexicon.build import build_lexicon
from qidf.metrics.bootstrap import Difference, paired_bootstrap
from qidf.recommend.judged_choice import JudgedChoice, is_clear
from qidf.recommend.sweep import Sweep
from qidf.replay.judged import best_row, held_out
from qidf.search.bulk import BulkSearcher
from qidf.search.searcher import Searcher
from qidf.text.analyzer import IDENTIFIER_ANALYZER
from qidf.weighting import IdfForm

#: The largest index that a temporary lexicon is built for: about a minute's work.
MOST_TOKENS_FOR_A_LEXICON, MOST_DOCUMENTS_FOR_A_LEXICON = 50_000_000, 500_000


class Comparison:
    """Add the routes in the order of the work that they ask of the user."""

    def __init__(self, sweep: Sweep, choice: JudgedChoice, form: IdfForm, resources: ExitStack) -> None:
        """`resources` gets the temporary files and the processes that the routes search with."""
        self._sweep, self._target, self._form, self._resources = sweep, sweep.analyzed.target, form, resources
        self._gains: dict[tuple[str, str], Difference] = {}
        self._leaves_out = any(query.leave_out for query in sweep.judged.queries)
        #: The tokens of each document that has been read so far.
        self._sizes: dict[DocumentAddress, int] = {}
        self.recipe = sweep.recipes[choice.row]
        target = self._target
        self.command = None if self.recipe.is_bm25 else self.recipe.install_command(target.name, target.field, form)
        # Where nothing is worth installing, the best that was tried is still shown.
        row, fair = (choice.row, choice.held_out) if choice.row else (best_row(sweep.ndcg), held_out(sweep.ndcg))
        self._tried = sweep.recipes[row]
        self.bm25 = by_formulas(sweep, "bm25", "BM25", sweep.formulas[0])
        commands = filter(None, [self.command])
        self.install = by_formulas(sweep, "install", f"Installed: {self._tried}", sweep.formulas[row], fair, *commands)
        self.others: list[Contender] = []
        self.notes: list[str] = []

    def _gain(self, route: Contender, other: Contender) -> Difference:
        if (route.name, other.name) not in self._gains:
            # Drawing the resamples is the cost, and one draw serves every route so far.
            gains = paired_bootstrap(np.array([one.fair for one in self._all]), other.fair)
            self._gains |= {(one.name, other.name): gain for one, gain in zip(self._all, gains, strict=True)}
        return self._gains[route.name, other.name]

    def _add_searched(self, name: RouteName, label: str, searcher: Searcher, *commands: list[str]) -> None:
        bulk = self._resources.enter_context(closing(BulkSearcher(searcher, len(self._sweep.judged.ids))))
        self.others.append(by_searcher(self._sweep, name, label, bulk, *commands))

    def add_tuned_bm25(self) -> HeldOutSetting:
        route, settings = tuned_bm25(self._sweep)
        self.others.append(route)
        return HeldOutSetting(settings=settings, ndcg=route.fair.mean(), gain=self._gain(route, self.bm25))

    def add_search(self) -> None:
        # Only the lexicon's ranker can leave a query's own comment out of its document.
        if self.recipe.is_bm25 or self._leaves_out:
            return
        target, recipe, form = self._target, self.recipe, self._form
        searcher = Searcher(target.cluster, target.name, target.field, q=recipe.q, preset=recipe.preset, idf=form)
        command = ["search", target.name, "TEXT", *recipe.options(target.field, form)]
        self._add_searched("search", "qidf search, with no lexicon", searcher, command)

    def add_lexicon(self, file: Path, *commands_before: list[str], name: str | None = None) -> None:
        """`name` is what the commands call the file, if not by its path."""
        target = self._target
        searcher = Searcher(target.cluster, target.name, target.field, lexicon=file)
        commands = [*commands_before, ["serve", target.name, "--lexicon", name or str(file)]]
        self._add_searched("lexicon", "qidf serve, mcp or search, with the lexicon", searcher, *commands)
        if self._leaves_out:
            self.notes.append("The lexicon's run leans high: a query's own comment can make its document a candidate.")

    def add_temporary_lexicon(self, path_field: str | None, repo_field: str | None) -> None:
        target, shards = self._target, self._sweep.analyzed.shards
        if shards.live > MOST_DOCUMENTS_FOR_A_LEXICON or shards.live * shards.mean_length > MOST_TOKENS_FOR_A_LEXICON:
            self.notes.append(
                "The lexicon was not measured, since the index is too large for a temporary one. It usually gains "
                "most: build one with `qidf lexicon build`, and pass it as --lexicon."
            )
            return
        folder = self._resources.enter_context(TemporaryDirectory(prefix="qidf-", ignore_cleanup_errors=True))
        file = Path(folder, "lexicon")
        name = re.sub(r"[^\w.-]", "_", target.name) + ".lexicon"
        options = {"--field": target.field, "--path-field": path_field, "--repo-field": repo_field, "--output": name}
        words = (word for option, value in options.items() if value for word in (option, value))
        try:
            build_lexicon(target.cluster, target.name, file, target.field, path_field=path_field, repo_field=repo_field)
            self.add_lexicon(file, ["lexicon", "build", target.name, *words], name=name)
        except UnreachableError:
            raise
        except QidfError as error:
            self.notes.append(f"The lexicon was not measured. {error}")
        else:
            self.notes.append("A temporary lexicon was built for this run, and then deleted. --lexicon uses your own.")

    def add_reindex(self) -> Reindexed | None:
        if not (estimate := estimate_reindexed(self._sweep, self._all, self._sizes)):
            self.notes.append("The index keeps no sources, so there is no reindex estimate and no token budget.")
            return None
        self.others.append(route := estimate.contender)
        return Reindexed(
            ndcg=route.fair.mean(),
            gain=self._gain(route, self.bm25),
            share_read=estimate.share_read,
            is_better=is_clear(self._gain(route, self.install)),
            analysis=IDENTIFIER_ANALYZER,
        )

    @property
    def _all(self) -> Sequence[Contender]:
        return [self.bm25, self.install, *self.others]

    def winner(self) -> Contender:
        """A route that asks for more work must clearly beat the best so far."""
        winner = self.bm25 if self.recipe.is_bm25 else self.install
        for route in self.others:
            if is_clear(self._gain(route, winner)) and is_clear(self._gain(route, self.bm25)):
                winner = route
        return winner

    def deep_recalls(self, winner: Contender) -> list[DeepRecall]:
        if winner.name in ("search", "lexicon") and (window := self._target.largest_page) < DEPTHS[-1]:
            self.notes.append(f"The recall of `{winner.name}` stops at rank {window:,}, the index's max_result_window.")
        shown = {"bm25", winner.name, *(() if self._tried.is_bm25 else ("install",))}
        return [
            deep_recall(self._sweep, one, self._sizes) for one in self._all if one.name in shown and one.deep_search
        ]

    def best_install(self) -> HeldOutSetting:
        tried, gain = self._tried, self._gain(self.install, self.bm25)
        return HeldOutSetting(settings={"q": tried.q}, preset=tried.preset, ndcg=self.install.fair.mean(), gain=gain)

    def routes(self) -> list[MeasuredRoute]:
        return [
            MeasuredRoute(
                name=one.name,
                label=one.label,
                ndcg=one.metrics[0].mean(),
                gain=self._gain(one, self.bm25),
                commands=one.commands,
            )
            for one in self._all
        ]
