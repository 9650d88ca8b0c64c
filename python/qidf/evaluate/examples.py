"""The queries that gained and lost most, with their hits before and after."""

import numpy as np

from qidf.cluster.locations import LocationFields
from qidf.evaluate.result import Example, ExampleHit
from qidf.evaluate.routes import Contender
from qidf.recommend.sweep import Sweep

EXAMPLES, HITS_SHOWN, CHARACTERS_SHOWN = 5, 5, 240


def examples(sweep: Sweep, locations: LocationFields, before: Contender, after: Contender, sign: int) -> list[Example]:
    """The queries that gained most, or with a `sign` of -1 lost most."""
    judged, target = sweep.judged, sweep.analyzed.target
    change = sign * (after.metrics[0] - before.metrics[0])
    chosen = [int(at) for at in np.argsort(-change, kind="stable")[:EXAMPLES] if change[at] > 0]
    shown = list(dict.fromkeys(a for at in chosen for route in (before, after) for a in route.tops[at][:HITS_SHOWN]))
    documents = dict(zip(shown, target.sources_of(shown, [*target.source_paths, *locations.source_paths]), strict=True))

    def hits(route: Contender, at: int) -> list[ExampleHit]:
        return [
            ExampleHit(
                id=address.id,
                repo=location.repo,
                path=location.path,
                start_line=location.start_line,
                relevant=judged.grades[at].get(address.id, 0) > 0,
                text=target.text_of(documents[address]).strip()[:CHARACTERS_SHOWN],
            )
            for address in route.tops[at][:HITS_SHOWN]
            for location in [locations.of(documents[address])]
        ]

    return [
        Example(
            id=judged.ids[at],
            query=judged.queries[at].text.encode(errors="replace").decode(),
            ndcg_before=before.metrics[0, at],
            ndcg_after=after.metrics[0, at],
            before=hits(before, at),
            after=hits(after, at),
        )
        for at in chosen
    ]
