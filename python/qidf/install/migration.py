"""Reading a journal of format 1, in which the clone route moved the aliases to the clone for good."""

from typing import Literal

from qidf.cluster.administration import HIDDEN, WRITE_BLOCK
from qidf.cluster.request import Json
from qidf.install.execution import Execution
from qidf.install.names import user_aliases
from qidf.install.stand_in import ClonePair, existing_clones, hand_back
from qidf.install.steps import Step


class ReplaceByClone(Step, frozen=True):
    """All the steps of format 1's clone route. No plan has it, so it is only ever undone or finished."""

    kind: Literal["replace-by-clone"] = "replace-by-clone"
    pairs: list[ClonePair]

    def describe(self) -> str:
        return "Replace " + ", ".join(f"`{pair.index}` by its clone `{pair.clone}`" for pair in self.pairs)

    def committed(self, execution: Execution) -> bool:
        # These clones take writes as soon as they have the aliases.
        return any(map(user_aliases, existing_clones(execution, self.pairs).values()))

    def apply(self, execution: Execution) -> None:
        for pair in self.pairs:
            execution.change(pair.show_clone())

    def undo(self, execution: Execution, under_way: bool) -> None:
        hand_back(execution, self.pairs)


def from_format_1(journal: Json) -> Json:
    """The same journal in format 2. The steps of a change in place are the same in both."""
    steps = journal["steps"]
    kinds = [step["kind"] for step in steps]
    if "swap-aliases" not in kinds:
        return journal | {"version": 2}
    swap = steps[kinds.index("swap-aliases")]
    blocks = {step["index"]: step["old"] for step in steps if step["kind"] == "block-writes"}
    hidden = {step["index"]: step["old"][HIDDEN] for step in steps if step["kind"] == "adjust"}
    pairs = [
        ClonePair(index=name, clone=clone, aliases={}, before={HIDDEN: hidden[name], WRITE_BLOCK: blocks[name]})
        for name, clone in swap["clones"].items()
    ]
    # Only a change of cluster settings comes before the route or after it.
    first, *_, last = (at for at, kind in enumerate(kinds) if kind != "adjust-cluster")
    position = min(journal["position"], first) + max(journal["position"] - last, 0)
    steps = [*steps[:first], ReplaceByClone(pairs=pairs).model_dump(), *steps[last + 1 :]]
    return journal | {"version": 2, "steps": steps, "position": position}
