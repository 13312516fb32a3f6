"""Put bare names into sentences, so that a tagger learns where they end and what is no name."""

import math
from collections import Counter
from collections.abc import Sequence
from importlib.resources import files
from typing import Any

import numpy as np

from nearfit.core.records import Example, Partial, Span, is_name, labels_of

FEWEST, MOST, MOST_OF_A_NAME = 160, 4000, 16  # sentences
LISTED = 0.3  # the share of a type's mentions that are bare, from which they count as a list
ENOUGH_MARKED = 100  # sentences with entities, from which those of this module are not needed


def _lines(name: str) -> list[str]:
    return files(__package__).joinpath(name).read_text("utf-8").splitlines()


def _swapped(example: Any, old: Span, name: Any) -> Example:
    (new,), text = name.target, example.input
    words = name.input.strip()
    shift = len(words) - (old.end - old.start)
    spans = [s for s in example.target if s.end <= old.start]
    spans.append(Span(old.start, old.end + shift, new.label))
    spans += [Span(s.start + shift, s.end + shift, s.label) for s in example.target if s > old]
    return Example(text[: old.start] + words + text[old.end :], tuple(spans))


def in_sentences(examples: Sequence[Example], seed: int) -> list[Example]:
    """Give examples to learn from beside these. They are neither stored nor shown."""
    mentions = Counter(label for example in examples for label in labels_of(example.target))
    bare = Counter(labels_of(e.target)[0] for e in examples if is_name(e))
    listed = {label for label, count in bare.items() if count >= LISTED * mentions[label]}
    names = [e for e in examples if is_name(e) and labels_of(e.target)[0] in listed]
    whole = [e for e in examples if not is_name(e) and not isinstance(e.target, Partial)]
    frames = [e for e in whole if e.target and len(str(e.input)) < 300]
    random, made = np.random.default_rng(seed), []
    # Without these, nothing would show what lies outside an entity.
    if len(frames) < ENOUGH_MARKED and (names or len(whole) < len(examples) / 2):
        things = _lines("things.txt")
        for line in _lines("frames.txt"):
            for thing in random.choice(things, 2) if "_" in line else [""]:
                text = line.replace("_", thing)
                made.append(Example(text[0].upper() + text[1:], ()))
            if (start := line.find("_")) >= 0:
                frames.append(Example(line, (Span(start, start + 1, ""),)))
    times = min(MOST_OF_A_NAME, math.ceil(FEWEST / max(1, len(names))) + 1)
    for number in random.permutation(np.arange(len(names)).repeat(times))[:MOST]:
        frame: Any = frames[random.integers(len(frames))]
        made.append(
            _swapped(frame, frame.target[random.integers(len(frame.target))], names[number])
        )
    return made
