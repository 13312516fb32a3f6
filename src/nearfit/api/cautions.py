"""Warnings about examples that were stored, but may not do what their author meant."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from reprlib import repr as brief
from typing import Any

from nearfit.core.records import Example, Span, Target, Targets, input_json
from nearfit.formats.readers import plausibility
from nearfit.store.history import Replaced

SHOWN = 3


def _input(example: Example) -> str:
    return " | ".join(map(brief, input_json(example.input).values()))


def _target(target: Target) -> str:
    if not isinstance(target, tuple):
        return brief(target)
    return brief([f"{p.label} at {p.start}" if isinstance(p, Span) else p for p in target])


def _clash(targets: Sequence[Any]) -> bool:
    """Examples that give different ones of several outputs do not."""
    if not isinstance(targets[0], Targets):
        return True
    given = {part for target in targets for part in target.items()}
    return len(given) > len(dict(given))


def of_disagreements(examples: Sequence[Example], groups: Sequence[Sequence[int]]) -> list[str]:
    """In each group of examples with one input, the last answers."""
    warnings, groups = [], [g for g in groups if _clash([examples[n].target for n in g])]
    for group in groups[:SHOWN]:
        counts = Counter(examples[number].target for number in sorted(group)).most_common()
        targets = ", ".join(f"{_target(target)} ({count:,})" for target, count in counts[:10])
        winner = examples[group[-1]]
        warnings.append(
            f"The input {_input(winner)} came with different answers: {targets}. "
            f"All are kept, and {_target(winner.target)} is its answer."
        )
    if more := len(groups[SHOWN:]):
        warnings.append(f"So did {more:,} more. `nearfit check` lists them.")
    return warnings


def of_overwritten(examples: Sequence[Example], replaced: Mapping[int, Replaced]) -> list[str]:
    """A key that gets another input, where there is metadata, may be two people's key."""
    keys = [
        old.example.key
        for number, old in replaced.items()
        if old.example.key is not None
        and (old.example.meta or examples[number].meta)
        and input_json(old.example.input) != input_json(examples[number].input)
    ]
    if not keys:
        return []
    return [
        f"The key {brief(keys[0])} had another input, which was replaced ({len(keys):,} in all). "
        "`nearfit undo` brings it back. If different customers use the same keys, keep them "
        "apart with `nearfit refit --tenant`."
    ]


def new_labels(names: Collection[str], known: Collection[str]) -> dict[str, Any]:
    """Give a reply's part on those of these labels that are new."""
    new = plausibility.resemblances([name for name in names if name not in known], known)
    return {"new_labels": new, "warnings": plausibility.of_new_labels(new)} if new else {}
