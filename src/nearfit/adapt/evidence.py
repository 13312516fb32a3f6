"""Turn the rows behind answers into the stored examples that they came from."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearfit.adapt.bank import Bank
from nearfit.adapt.local import Neighbours
from nearfit.encoders.batches import Item
from nearfit.predictions import Evidence, Prediction
from nearfit.records import Example, Span
from nearfit.store.examples import Store

OUTSIDE = "O"  # the label of a stored word that is in no entity


def _mention(example: Any, start: int, end: int) -> Span:
    inside = (span for span in example.target if span.start < end and start < span.end)
    return next(inside, Span(start, end, OUTSIDE))


def _shown_rows(answer: Prediction, spans: NDArray[Any], doubts: NDArray[Any]) -> list[range]:
    """Give the rows of each entity; with none, the row that was least clear."""
    if not answer.entities:
        return [range(row, row + 1) for row in np.argsort(-doubts.round(3), kind="stable")[:1]]
    return [
        range(np.searchsorted(spans[:, 1], e.start, "right"), np.searchsorted(spans[:, 0], e.end))
        for e in answer.entities
    ]


def _joined(found: Sequence[Evidence], count: int, rows: int = 1) -> tuple[Evidence, ...]:
    """List each stored mention once, with its mean weight over the rows that it is shown for."""
    merged: dict[Any, Evidence] = {}
    for item in sorted(found, key=lambda item: (-round(item.similarity, 4), item.id)):
        first = merged.get((item.id, item.mention), replace(item, weight=0.0))
        merged[item.id, item.mention] = replace(first, weight=first.weight + item.weight / rows)
    return tuple(sorted(list(merged.values())[:count], key=lambda item: -item.similarity))


def with_evidence(
    answers: Sequence[Prediction],
    items: Sequence[Item],
    near: Neighbours,
    doubts: NDArray[Any],
    bank: Bank,
    store: Store,
    count: int,
) -> list[Prediction]:
    rows = near.rows[:, :count]
    serials, places = bank.serials(rows).cpu().numpy(), bank.spans[rows].cpu().numpy()
    cosines = near.cosines[:, :count].clamp(max=1).cpu().numpy()
    weights = near.weights[:, :count].cpu().numpy()
    task, shown, first = store.schema.task, [], 0
    for answer, item in zip(answers, items, strict=True):
        own = _shown_rows(answer, item.spans, doubts[first : first + len(item)])
        shown.append([range(first + part.start, first + part.stop) for part in own])
        first += len(item)
    wanted = [row for parts in shown for part in parts for row in part]
    examples = store.by_serial(set(serials[wanted].ravel().tolist()))

    def behind(row: int) -> list[Evidence]:
        cells = (values[row].tolist() for values in (serials, cosines, weights, places))
        return [
            Evidence(e, task, cosine, weight, _mention(e, *place) if task == "entities" else None)
            for serial, cosine, weight, place in zip(*cells, strict=True)
            if (e := examples.get(serial))  # It may have been removed a moment ago.
        ]

    done = []
    for answer, parts in zip(answers, shown, strict=True):
        if task != "entities":
            done.append(replace(answer, evidence=tuple(behind(parts[0][0]))))
            continue
        lists = [
            _joined([e for row in part for e in behind(row)], count, len(part)) for part in parts
        ]
        entities = (
            replace(e, evidence=own) for e, own in zip(answer.entities, lists, strict=False)
        )
        overall = _joined([item for own in lists for item in own], count, len(lists))
        done.append(replace(answer, entities=tuple(entities), evidence=overall))
    return done


def overridden(exact: Prediction, fitted: Prediction, example: Example, count: int) -> Prediction:
    """Answer with a stored example that has the very same input. Its neighbours weigh nothing."""
    others = [replace(item, weight=0.0) for item in fitted.evidence if item.id != example.id]
    entities = tuple(
        replace(
            e,
            evidence=(Evidence(example, exact.task, 1.0, 1.0, Span(e.start, e.end, e.label)),)[
                :count
            ],
        )
        for e in exact.entities
    )
    evidence = (Evidence(example, exact.task, 1.0, 1.0), *others)[:count]
    return replace(exact, entities=entities, evidence=evidence, base=fitted.base, rung="memory")
