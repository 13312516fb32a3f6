"""From the names that a user gave to rows, with a counted warning for all that is left out."""

import logging
from collections import Counter
from collections.abc import Sequence

import numpy as np

from nearfit.core.errors import InputError
from nearfit.maps.space import Floats, Ids, Space

log = logging.getLogger("nearfit")


def some(items: Sequence[object]) -> str:
    return ", ".join(map(repr, items[:3])) + (", ..." if len(items) > 3 else "")


def usable(origin: str, names: list[str], rows: Floats, *, distinct: bool) -> Space:
    """Drop zero vectors, which have no direction, and with `distinct` merge a name's rows."""
    kept = rows.any(axis=1)
    if not kept.any():
        raise InputError(f"Every vector in {origin} is zero, so none has a direction to map.")
    space = Space(names, rows)
    if not kept.all():
        zero = [names[row] for row in np.flatnonzero(~kept)]
        log.warning(f"Left out {len(zero):,} zero vector(s) of {origin}: {some(zero)}")
        space = space.take(np.flatnonzero(kept))
    if len(set(space.names)) == len(space.names):
        return space
    repeated = [name for name, count in Counter(space.names).items() if count > 1]
    rule = "the label is their mean" if distinct else "each is an example"
    log.warning(
        f"{len(repeated):,} duplicate name(s) in {origin} have several rows; {rule}: "
        f"{some(repeated)}"
    )
    return space.look_up(list(dict.fromkeys(space.names))) if distinct else space


def pair_rows(
    origin: str, pairs: Sequence[tuple[str, str]], source: Space, target: Space
) -> tuple[Ids, float]:
    """[N, 2] rows of the source and the target, and the share of source names that have any."""
    rows, lost, covered = [], [], set()
    for name, label in pairs:
        matches = [(row, other) for row in source.find(name) for other in target.find(label)]
        rows += matches
        if matches:
            covered.add(name)
        else:
            lost.append((name, label))
    swapped = sum(bool(source.find(label) and target.find(name)) for name, label in lost)
    hint = " The two columns seem to be swapped." if swapped > len(pairs) / 2 else ""
    if not rows:
        raise InputError(
            f"No pair in {origin} has a vector on both sides: {some(lost)}.{hint} Put the source "
            "first, and spell the names as the vector files do, in the same case."
        )
    if lost:
        log.warning(
            f"Skipped {len(lost):,} of {len(pairs):,} pairs in {origin} that lack a vector: "
            f"{some(lost)}{hint}"
        )
    distinct = np.array(list(dict.fromkeys(rows)), np.intp)
    return distinct, len(covered) / len({name for name, _ in pairs})
