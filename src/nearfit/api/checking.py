"""Find the stored labels that their neighbours disagree with, by leaving each example out."""

import math
from collections.abc import Container, Iterator
from dataclasses import replace
from itertools import chain, islice
from typing import Any

import numpy as np

from nearfit.api.handle import ModelHandle
from nearfit.core import threads
from nearfit.core.arrays import Floats, Ints, normalize, top
from nearfit.core.predictions import Evidence, Suspect
from nearfit.core.progress import progress
from nearfit.core.records import Partial, teacher_of
from nearfit.encoders.encoder import Item
from nearfit.model.estimator.knowledge import Knowledge
from nearfit.model.estimator.local import Neighbours, local_fit
from nearfit.model.estimator.neighbourhood import SEARCHED
from nearfit.model.estimator.superseding import supersede
from nearfit.model.evidence import evidence_of, with_mentions
from nearfit.model.features import widening
from nearfit.model.memory.clusters import cells
from nearfit.model.memory.keys import units_of
from nearfit.model.snapshot import Snapshot
from nearfit.model.tasks.output import Calibration
from nearfit.model.taxonomy import presented

EVIDENCE = 3
ALL_BUT_UNSEEN = 10  # units for each coordinate, from which one label leaves no mark on a whitening
UNITS_AT_ONCE = 512
SUPERSEDED = 0.7  # the chance of that, from which `--relabel` changes an example


def _unbiased(snapshot: Snapshot) -> Knowledge:
    """Give the memory in a space that has not seen its labels. A wrong one would confirm itself."""
    known, features = snapshot.knowledge(), snapshot.base.features
    known = replace(known, memory=known.units, filtered=False)  # A customer's stand alone.
    if len(known.units) >= ALL_BUT_UNSEEN * features.width:
        return known
    vectors = features.unwhitened(known.units.vectors)
    matrix = widening(vectors[known.units.visible])
    units = known.units.placed(normalize(vectors @ matrix))
    names = known.names and known.names.moved(lambda vectors: features.unwhitened(vectors) @ matrix)
    inverse = np.linalg.inv(matrix)
    known = replace(known, unwhitened=lambda vectors: normalize(vectors @ inverse))
    return replace(known, units=units, memory=units, names=names)


def _targets(known: Knowledge, units: Ints) -> Floats:
    return known.columns.dense(known.units.codes[units], known.units.values[units])


def _from_the_others(
    known: Knowledge, units: Ints, pool: Ints | None = None
) -> tuple[Neighbours, Floats]:
    """Estimate stored units by the local fit, each without its own example, from `pool` or all.

    The trained parts have seen them, and so have no say.
    """
    stored, output = known.units, known.columns.output
    queries = stored.gather(units)
    if pool is None:
        cosines, neighbours = stored.nearest(queries, SEARCHED + len(units))
    else:
        cosines, neighbours = top(queries @ stored.gather(pool).T, min(SEARCHED, len(pool)))
        neighbours = pool[neighbours]
    is_itself = stored.serials(neighbours) == stored.serials(units)[:, None]
    order = is_itself.argsort(
        1, kind="stable"
    )  # The last of the others takes the places of its own.
    places = np.minimum(np.arange(is_itself.shape[1] - 1), (~is_itself).sum(1, keepdims=True) - 1)
    order = np.take_along_axis(order, places, 1)
    nearest = np.take_along_axis(cosines, order, 1), np.take_along_axis(neighbours, order, 1)
    names = known.nearest_names(queries)
    near, local = local_fit(stored, known.columns, nearest, names)
    if not output.per_label:
        return near, local + (1 - near.weights.sum(1, keepdims=True)) * known.mean
    estimates = output.calibrated(local, output.of_a_local_fit)
    supersede(estimates, known, queries, near, _targets(known, units))
    return near, estimates


def _superseding(known: Knowledge, units: Ints, near: Neighbours) -> Floats:
    """Give each neighbour's share in superseding the stored targets of these units: [U, K]."""
    targets = _targets(known, units)
    return supersede(targets.copy(), known, known.units.gather(units), near, targets)


def _doubts(known: Knowledge) -> tuple[Ints, Floats]:
    """Give the serials, and for each how much the memory prefers another answer, from 0 to 1."""
    stored, output = known.units, known.columns.output
    units, gaps = np.flatnonzero(stored.visible), np.zeros(len(stored.keys))

    def check(cell: tuple[Ints, Ints]) -> int:
        part, pool = cell
        gaps[part] = output.misfits(_from_the_others(known, part, pool)[1], _targets(known, part))
        return len(part)

    coming = (
        (group[start : start + UNITS_AT_ONCE], pool)
        for group, pool in cells(stored.vectors, units)
        for start in range(0, len(group), UNITS_AT_ONCE)
    )
    with progress("Checking", len(units), "words" if output.by_word else "examples") as bar:
        while batch := list(islice(coming, 16 * threads.count())):
            bar.update(sum(threads.in_parallel(check, batch)))
    serials, firsts = np.unique(stored.serials(units), return_index=True)
    return serials, np.maximum.reduceat(output.suspicions(gaps[units]), firsts)


def _agree(first: Any, second: Any) -> bool:
    pairs = (first, second), (second, first)
    return first == second or any(isinstance(a, Partial) and {*a} <= {*b} for a, b in pairs)


def _is_confirmed(snapshot: Snapshot, example: int) -> bool:
    return snapshot.store.history.is_confirmed(example, snapshot.store.output)


def _contradictions(snapshot: Snapshot) -> Iterator[Suspect]:
    examples, view = list(snapshot.store.repeated().values()), snapshot.view
    for number, newest in snapshot.store.identical_to(examples).items():
        old = examples[number]
        if not (_agree(newest.target, old.target) or _is_confirmed(snapshot, old.id)):
            answer = snapshot.base.output.certain(
                newest.target, newest.input, view.columns.labels.ids
            )
            answer = replace(
                answer, evidence=(Evidence(newest, answer.task, 1.0, 1.0),), rung="memory"
            )
            yield Suspect(old, answer, 1.0, "contradiction")


def suspects(handle: ModelHandle, limit: int | None) -> list[Suspect]:
    """Each customer's examples are compared only with each other, and each output by itself."""
    apart = handle.schema.tenant_column and handle.tenant is None
    handles = [*map(handle.for_tenant, handle.store().tenants())] if apart else [handle]
    lists = [
        [replace(suspect, output=name) for suspect in _suspects(snapshot, limit)]
        for theirs in handles
        for name, snapshot in theirs.snapshots().items()
    ]
    return sorted(chain(*lists), key=lambda s: (not teacher_of(s.example), -s.doubt))[:limit]


def _suspects(snapshot: Snapshot, limit: int | None) -> list[Suspect]:
    """The model-labelled examples come first. Among each sort, contradictions do."""
    taught, contradictions = snapshot.store.teachers.labelled(), list(_contradictions(snapshot))
    parts = (
        chain(
            (
                suspect
                for suspect in contradictions
                if bool(teacher_of(suspect.example)) == of_teachers
            ),
            _outvoted(snapshot, taught, of_teachers),
        )
        for of_teachers in (True, False)
    )
    listed, labels = list(islice(chain.from_iterable(parts), limit)), snapshot.view.columns.labels
    suggestions = (presented(labels, [s.suggestion], stored=s.example.target)[0] for s in listed)
    return [replace(s, suggestion=shown) for s, shown in zip(listed, suggestions, strict=True)]


def _outvoted(snapshot: Snapshot, taught: Container[int], of_teachers: bool) -> Iterator[Suspect]:
    view = snapshot.view
    if len(view.units) < 2 or not view.columns.count or (of_teachers and not taught):
        return
    known = view.derived("unbiased", lambda: _unbiased(snapshot))
    serials, doubts = view.derived("doubts", lambda: _doubts(known))
    calibration = snapshot.scaled(Calibration())
    # The more rivals a class has, the more times as likely the best of them is by chance.
    least = view.columns.output.exclusive * (1 - 1 / max(1, math.log(view.columns.count)))
    for place in np.argsort(-doubts, kind="stable").tolist():
        if doubts[place] <= least or len(serials) < 2:
            break
        if (int(serials[place]) in taught) != of_teachers:
            continue
        for serial, example in snapshot.store.by_serial([int(serials[place])]).items():
            if _is_confirmed(snapshot, example.id):
                continue
            units = units_of(view.units.keys, [serial])
            near, estimates = _from_the_others(known, units)
            items = [Item(spans=view.units.spans[units])]
            (answer,) = view.columns.answers(estimates, [example.input], items, calibration)
            if answer.target == example.target:
                continue
            moved = (shares := _superseding(known, units, near)).sum(1, keepdims=True)
            near = replace(near, weights=near.weights * (1 - moved) + shares)
            if superseded := moved.max() > SUPERSEDED:  # The newer examples are the evidence.
                near = near.by_weight()
            if view.columns.output.by_word:
                (answer,) = with_mentions(snapshot, [answer], items, near, estimates, EVIDENCE)
            evidence = answer.evidence or evidence_of(snapshot, near, 1, EVIDENCE)[0]
            others = tuple(item for item in evidence if item.id != example.id)
            answer, reason = replace(answer, evidence=others, rung="local"), "neighbours"
            yield Suspect(
                example, answer, float(doubts[place]), "superseded" if superseded else reason
            )
