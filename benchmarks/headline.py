"""Draw the README's picture from the tables of docs/benchmarks.md: python -m benchmarks.headline"""

import re
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

DOCS = Path(__file__).parents[1] / "docs"
SETS = {
    "questions": "Questions,\nsource folders",
    "questions-in-full": "Questions,\nwhole repositories",
    "issues": "Issues",
    "titles": "Issues' titles",
}


def rows(page, heading):
    """The figures of a section's rows, by name; of two rows with one name, the first. An empty cell is NaN."""
    section = re.search(rf"^#+ {heading}\n(.*?)^#", page, re.MULTILINE | re.DOTALL)[1]
    lines = [line for line in reversed(section.splitlines()) if line.startswith("|")]
    cells = ([cell.strip(" *") for cell in line.split("|")[1:-1]] for line in lines)
    return {name: [float(one) if re.fullmatch(r"\.\d+", one) else np.nan for one in rest] for name, *rest in cells}


def main():
    page = (DOCS / "benchmarks.md").read_text()
    installs, tools = rows(page, "The install"), rows(page, "Beside other tools")
    bars = {
        "BM25": ("#b0b7c0", [installs[f"{name}, files"][0] for name in SETS]),
        "qidf's install": ("#8fb8e0", [installs[f"{name}, files"][1] for name in SETS]),
        "semble, no embeddings": ("#e3b26b", tools["semble 0.7.0 without embeddings, run on these sets"]),
        "qidf's ranker": ("#1f5fa8", tools["qidf, on the index as it is"]),
    }
    figure, axes = plt.subplots(figsize=(8, 3.3), layout="constrained")
    for at, (name, (colour, values)) in enumerate(bars.items()):
        drawn = axes.bar(np.arange(len(SETS)) + (at - 1.5) * 0.21, values, 0.2, color=colour, label=name)
        axes.bar_label(drawn, [f"{value:.3f}".lstrip("0") if value > 0 else "" for value in values], fontsize=8)
    axes.set(xticks=range(len(SETS)), xticklabels=SETS.values(), ylabel="NDCG@10", ylim=(0, 1))
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=len(bars), frameon=False)
    figure.savefig(DOCS / "ranking.png", dpi=110)


if __name__ == "__main__":
    main()
