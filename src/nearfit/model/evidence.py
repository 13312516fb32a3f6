"""Turn the units behind answers into the stored examples that they came from."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from nearfit.core.arrays import Floats, Ints
from nearfit.core.predictions import Evidence, Prediction
from nearfit.core.records import Example, Partial, Span, labels_of
from nearfit.encoders.encoder import Item
from nearfit.model.estimator.local import NOT_ASKED, Neighbours
from nearfit.model.estimator.names import texts_of
from nearfit.model.snapshot import Snapshot

OUTSIDE = "O"  # the label of a stored word that is in no entity


def _mention(example: Any, start: int, end: int) -> Span:
    inside = (span for span in example.target if span.start < end and start < span.end)
    return next(inside, Span(start, end, OUTSIDE))


def _shown_units(answer: Prediction, spans: Ints, uncertainty: Floats) -> list[range]:
    """Give the units of each entity; with none, the unit that was least clear."""
    if not answer.entities:
        return [
            range(unit, unit + 1)
            for unit in np.argsort(-(2 * uncertainty).round(3), kind="stable")[:1]
        ]
    return [
        range(np.searchsorted(spans[:, 1], e.start, "right"), np.searchsorted(spans[:, 0], e.end))
        for e in answer.entities
    ]


def _joined(evidence: Sequence[Evidence], count: int, units: int = 1) -> tuple[Evidence, ...]:
    """List each stored mention once, with its mean weight over the units that it is shown for."""
    mentions: dict[tuple[int, Span | None], list[Evidence]] = {}
    for item in sorted(evidence, key=lambda item: (-round(item.similarity, 4), item.id)):
        mentions.setdefault((item.id, item.mention), []).append(item)
    merged = (
        replace(same[0], weight=sum(item.weight for item in same) / units)
        for same in islice(mentions.values(), count)
    )
    return tuple(sorted(merged, key=lambda item: -item.similarity))


def _behind(snapshot: Snapshot, near: Neighbours, units: list[int]) -> dict[int, list[Evidence]]:
    """Give the evidence for these units of the inputs."""
    output, stored, near = snapshot.base.output, snapshot.view.units, near.of(units)
    serials, places = stored.serials(near.units), stored.spans[near.units]
    examples = snapshot.store.by_serial(set(serials.ravel().tolist()))
    cells = (v.tolist() for v in (serials, np.minimum(near.cosines, 1), near.weights, places))
    return {
        unit: [
            Evidence(
                e, output.task, cosine, weight, _mention(e, *place) if output.by_word else None
            )
            for serial, cosine, weight, place in zip(*row, strict=True)
            # It may have been removed a moment ago.
            if cosine > NOT_ASKED and (e := examples.get(serial))
        ]
        for unit, *row in zip(units, *cells, strict=True)
    }


def evidence_of(
    snapshot: Snapshot, near: Neighbours | None, inputs: int, count: int
) -> list[tuple[Evidence, ...]]:
    """Give the evidence for inputs that are one unit each."""
    if not (near and count):
        return [()] * inputs
    return [*map(tuple, _behind(snapshot, near.first(count), [*range(inputs)]).values())]


def with_synonyms(
    snapshot: Snapshot,
    answers: Sequence[Prediction],
    evidence: Sequence[tuple[Evidence, ...]],
    names: Neighbours,
    count: int,
) -> list[tuple[Evidence, ...]]:
    """Add the taxonomy's nearest text for each answer, where that is as near as the evidence."""
    labels, vectors, joined = snapshot.view.columns.labels, snapshot.knowledge().names, []
    assert vectors
    for number, (answer, shown) in enumerate(zip(answers, evidence, strict=True)):
        for place, row in enumerate(names.units[number].tolist()):
            label = labels.names[column := vectors.columns[row]]
            if label in labels_of(answer.target or ()) and label in labels.taxonomy:
                text = texts_of(labels, label)[row - vectors.starts[column]]
                example = Example(text, label if answer.task == "class" else (label,))
                cosine, weight = names.cosines[number, place], names.weights[number, place]
                shown = (
                    *shown,
                    Evidence(example, answer.task, min(1, float(cosine)), float(weight)),
                )
                break
        joined.append(tuple(sorted(shown, key=lambda item: -item.similarity)[:count]))
    return joined


def with_mentions(
    snapshot: Snapshot,
    answers: Sequence[Prediction],
    items: Sequence[Item],
    near: Neighbours | None,
    estimates: Floats,
    count: int,
) -> Sequence[Prediction]:
    """Give each entity its evidence, and each text the best of all that."""
    if not (near and count):
        return answers
    output, shown, first = snapshot.base.output, [], 0
    for answer, item in zip(answers, items, strict=True):
        words = slice(first, first + len(item))
        uncertainty = (near.cosines[words, 0] > NOT_ASKED) - output.certainty(estimates[words]) / 2
        parts = _shown_units(answer, item.spans, uncertainty)
        shown.append([range(first + part.start, first + part.stop) for part in parts])
        first += len(item)
    wanted = [unit for parts in shown for part in parts for unit in part]
    behind, done = _behind(snapshot, near.first(count), wanted), []
    for answer, parts in zip(answers, shown, strict=True):
        lists = [
            _joined([e for unit in part for e in behind[unit]], count, len(part)) for part in parts
        ]
        entities = (
            replace(e, evidence=evidence)
            for e, evidence in zip(answer.entities, lists, strict=False)
        )
        overall = _joined([item for evidence in lists for item in evidence], count, len(lists))
        done.append(answer.having(entities=tuple(entities), evidence=overall))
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
    if isinstance(example.target, Partial):  # It says nothing of its other words.
        free = (
            e
            for e in fitted.entities
            if all(e.end <= s.start or s.end <= e.start for s in entities)
        )
        entities = tuple(sorted((*entities, *free), key=lambda entity: entity.start))
        exact = replace(exact, score=fitted.score)
    return replace(exact, entities=entities, evidence=evidence, base=fitted.base, rung="memory")
