"""Set examples aside to judge by, so that no copy of one stays among those learnt from."""

import re
from collections.abc import Hashable, Sequence

import numpy as np

from nearfit.records import Example, Input, Partial, is_name
from nearfit.store.codec import digest

SHARE, MOST, FEWEST = 0.15, 1000, 12
MOST_FOR_WORDS = 500  # Each example has many rows.


def likeness(value: Input) -> Hashable:
    """Give a key that copies share, whatever their case, spacing and punctuation."""
    if isinstance(value, str | tuple):
        text = value if isinstance(value, str) else " ".join(value)
        return re.sub(r"\W+", "", text.casefold()) or text
    return digest(value)


def split(
    examples: Sequence[Example],
    wanted: int,
    random: np.random.Generator,
    candidates: Sequence[int] | None = None,
) -> tuple[list[int], list[int]]:
    """Give the numbers of the examples to learn from, and of those held out.

    Only `candidates` are held out, and none that has a copy outside them. Of copies, one is
    held out and the rest are in neither list. A class keeps at least two examples to learn from.
    """
    groups: dict[Hashable, list[int]] = {}
    left: dict[Hashable, int] = {}
    for number, example in enumerate(examples):
        groups.setdefault(likeness(example.input), []).append(number)
        left[example.target] = left.get(example.target, 0) + 1
    allowed = set(range(len(examples)) if candidates is None else candidates)
    # A bare name or a text that is partly marked is not what a tagger will be asked.
    allowed -= {
        n for n in allowed if is_name(examples[n]) or isinstance(examples[n].target, Partial)
    }
    choices = [group for group in groups.values() if allowed.issuperset(group)]
    # No class is held out far beyond its share, even if all the candidates are of that class.
    fewest = {
        target: max(2, count * (1 - 2 * wanted / len(examples))) for target, count in left.items()
    }
    held: list[int] = []
    aside: set[int] = set()
    for choice in random.permutation(len(choices)):
        group = choices[choice]
        target = examples[group[-1]].target
        if len(held) < wanted and (
            not isinstance(target, str) or left[target] - len(group) >= fewest[target]
        ):
            left[target] -= len(group)
            held.append(group[-1])
            aside.update(group)
    if len(held) < FEWEST:
        return list(range(len(examples))), []
    return [number for number in range(len(examples)) if number not in aside], sorted(held)


def usual_size(count: int, by_word: bool) -> int:
    return min(int(SHARE * count), MOST_FOR_WORDS if by_word else MOST)


def unknown_to(examples: Sequence[Example], dev: Sequence[Example]) -> list[Example]:
    """Drop the dev examples that are copies of these, or of each other."""
    known = {likeness(example.input) for example in examples}
    distinct = {likeness(example.input): example for example in dev}
    return [example for key, example in distinct.items() if key not in known]
