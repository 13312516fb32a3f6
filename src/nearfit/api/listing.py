"""The log, in terms of JSON."""

from collections.abc import Sequence
from typing import Any

from nearfit.core.errors import InputError, check_count
from nearfit.core.records import MODEL_LABELLED, Example, example_json
from nearfit.store.examples import Store
from nearfit.store.history import Change, Step, Unknown

DEFAULT_LIMIT, EXAMPLES_SHOWN = 100, 10
_SHOWN = ("added", "updated", "removed", "label", "to", "undoes", "pool")


def examples_json(store: Store, steps: Sequence[Step]) -> list[dict[str, Any]]:
    def shown(example: Example | None) -> dict[str, Any] | None:
        return example_json(store.schema.task, example) if example else None

    listed: list[dict[str, Any]] = []
    for step in (step for step in steps if step.subject > 0):
        if store.history.is_erased(step.subject):
            listed.append({"id": step.subject, "erased": True})
            continue
        later = store.history.next_step(step)
        after = later.before and later.before.example if later else store.find(step.subject)
        before = step.before and step.before.example
        listed.append({"id": step.subject, "before": shown(before), "after": shown(after)})
    return listed


def change_json(store: Store, change: Change, steps: Sequence[Step]) -> dict[str, Any]:
    fields = {"change": change.number, "at": change.at, "by": change.by, "kind": change.kind}
    fields |= {name: change.details[name] for name in _SHOWN if name in change.details}
    fields |= {MODEL_LABELLED: True} if change.kind == "teacher" else {}
    return fields | {"undone_by": change.undone_by, "examples": examples_json(store, steps)}


def changes(
    store: Store,
    example: int | None = None,
    *,
    key: str | None = None,
    change: int | None = None,
    before: int | None = None,
    limit: int = DEFAULT_LIMIT,
) -> list[dict[str, Any]]:
    """List changes with their first examples, or one with all, or those of one example."""
    numbers = {"id": example, "change": change, "before": before, "limit": limit}
    for name, value in numbers.items():
        if value is not None:
            check_count(name, value, 1, 2**53)
    if sum(value is not None for value in (example, key, change)) > 1:
        raise InputError("Give an id, a key or a change; not several.")
    history = store.history
    with store.reading():
        if change:
            for logged in history.before(int(change) + 1, 1):
                if logged.number == change:
                    return [change_json(store, logged, history.steps(logged.number))]
            raise Unknown(f"There is no change {change}. `nearfit log` lists them.")
        number = store.ids_of([str(key)])[0] if key is not None else example and int(example)
        if number and not (store.find(number) or history.latest(number)[0]):
            raise Unknown(f"No example has had the id {number}.")
        return [
            change_json(store, logged, history.steps(logged.number, EXAMPLES_SHOWN, number))
            for logged in history.before(before and int(before), int(limit), number)
        ]
