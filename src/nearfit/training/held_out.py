"""Set examples aside to judge by, so that no copy of one stays among those learnt from."""

import math
import re
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import TypeAlias

import numpy as np

from nearfit.core.records import Example, Input, Partial, Record, Target, is_name
from nearfit.store.codec import digest

FOLDS, MOST = 5, 1000  # A fold is a fifth of the examples, up to this many; half as many for words.
FEWEST, ENOUGH = 12, 400  # held-out examples: to learn anything from, and to need no further fold

Split: TypeAlias = tuple[list[int], list[int]]  # the examples to learn from, and those held out


def likeness(value: Input) -> Hashable:
    """Give a key that copies share, whatever their case, spacing and punctuation."""
    if isinstance(value, str | tuple):
        text = value if isinstance(value, str) else " ".join(value)
        return re.sub(r"\W+", "", text.casefold()) or text
    if isinstance(value, Record):
        return tuple((k, likeness(v) if isinstance(v, str) else v) for k, v in value.items())
    return digest(value)


def splits(
    examples: Sequence[Example],
    numbers: Sequence[int],
    size: int,
    random: np.random.Generator,
    candidates: Sequence[int] | None = None,
    most: int = FOLDS,
) -> list[Split]:
    """Split these `numbers` of the examples up to `most` times, with `size` others held out.

    Only `candidates` are held out, and none that has a copy outside them. Of copies, one is
    held out and the rest are in neither list.
    """
    groups: dict[Hashable, list[int]] = {}
    for number in numbers:
        groups.setdefault(likeness(examples[number].input), []).append(number)
    counts = Counter(t for number in numbers if isinstance(t := examples[number].target, str))
    # A class's only example stands for the classes that have none yet. But if most are alone, they
    # were picked one to a class, and say nothing of those.
    keep = int(2 * sum(count == 1 for count in counts.values()) > len(numbers))
    # A bare name or a text that is partly marked is not what a tagger will be asked.
    allowed = {
        n
        for n in (numbers if candidates is None else candidates)
        if not (is_name(examples[n]) or isinstance(examples[n].target, Partial))
    }
    free = [group for group in groups.values() if allowed.issuperset(group)]
    free, folds = [free[n] for n in random.permutation(len(free))], list[Split]()
    while len(folds) < most and sum(len(held) for _, held in folds) < ENOUGH:
        # Each class gives its share, so that its rivals have lost as many examples as it has.
        room: dict[Target, int] = {
            target: min(count - keep, math.ceil(count * size / len(numbers)))
            for target, count in counts.items()
        }
        taken, left = list[list[int]](), []
        for group in free:
            target = examples[group[-1]].target
            if len(taken) < size and room.get(target, 1) > 0:
                room[target] = room.get(target, size) - len(group)
                taken.append(group)
            else:
                left.append(group)
        if not taken:
            break
        aside, free = {number for group in taken for number in group}, left
        folds.append(([n for n in numbers if n not in aside], sorted(group[-1] for group in taken)))
    return folds if sum(len(held) for _, held in folds) >= FEWEST else []


def fold_size(count: int, by_word: bool) -> int:
    return min(count // FOLDS, MOST // (1 + by_word))


def most_folds(by_word: bool) -> int:
    """A tagger is slow to train, and each of its examples has many units."""
    return 2 if by_word else FOLDS


def agreement(examples: Sequence[Example], times: Sequence[float]) -> float:
    """Give the chance that an input which comes again has the answer that it had.

    Only repeats of one time count. A later one that differs is a correction.
    """
    last, agreed, repeats = dict[Hashable, Target](), FEWEST, FEWEST
    for example, time in zip(examples, times, strict=True):
        if (key := (digest(example.input), time)) in last:
            agreed, repeats = agreed + (last[key] == example.target), repeats + 1
        last[key] = example.target
    return agreed / repeats


def unknown_to(examples: Sequence[Example], dev: Sequence[Example]) -> list[Example]:
    """Drop the dev examples that are copies of these, or of each other."""
    known = {likeness(example.input) for example in examples}
    distinct = {likeness(example.input): example for example in dev}
    return [example for key, example in distinct.items() if key not in known]
