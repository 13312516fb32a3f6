"""The order in which a change stores its examples. Of those with one input, the last answers."""

from collections import Counter
from collections.abc import Sequence

from nearfit.core.records import TIME, Example, Schema
from nearfit.store import codec


def date_of(schema: Schema, example: Example) -> str:
    """An example with no date is newer than any that has one."""
    return str(example.meta.get(TIME, "now")) if schema.time_column else ""


def _time(schema: Schema, example: Example) -> tuple[str, int]:
    return date_of(schema, example), example.batch


def disagreements(schema: Schema, examples: Sequence[Example]) -> list[list[int]]:
    """Group the examples that have one input and one time, and not all one target.

    The one that should answer comes last: for classes the majority's last, and else the last.
    """
    groups: dict[tuple[bytes, tuple[str, int]], list[int]] = {}
    for number, example in enumerate(examples):
        group = codec.input_digest(schema, example), _time(schema, example)
        groups.setdefault(group, []).append(number)
    mixed = [g for g in groups.values() if g[1:] and len({examples[n].target for n in g}) > 1]
    for numbers in mixed:
        votes = Counter(examples[n].target for n in numbers if schema.task == "class")
        winner = max(numbers, key=lambda number: (votes[examples[number].target], number))
        numbers.sort(key=lambda number: number == winner)
    return mixed


def storing_order(
    schema: Schema, examples: Sequence[Example], groups: Sequence[Sequence[int]]
) -> list[int]:
    """`groups` are the `disagreements`."""
    places = {n: place for group in groups for n, place in zip(group, sorted(group), strict=True)}
    return sorted(
        range(len(examples)), key=lambda n: (_time(schema, examples[n]), places.get(n, n))
    )
