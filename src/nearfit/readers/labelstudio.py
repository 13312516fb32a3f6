"""Label Studio's full JSON export, in which each task holds its data and its annotations."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from nearfit.readers.table import Fault, Row, at, damaged, listing, log

_VALUES = ("choices", "taxonomy", "rating", "number")


def is_task(item: Mapping[str, Any]) -> bool:
    return isinstance(item.get("data"), Mapping) and "annotations" in item


def flatten(name: str, tasks: Iterable[Row], *, labelled: bool) -> Iterator[Row]:
    """Give each task's data as columns, and one more column for each control that was used."""
    rows, unlabelled = [], []
    lists: set[str] = set()
    for place, task in tasks:
        with at(place), damaged(place, "a Label Studio task"):
            cells = {"id": task.get("id"), **task["data"]}
            answers = _answers(task) if labelled else {}
        if answers is None:
            unlabelled.append(place)
        else:
            lists.update(key for key, answer in answers.items() if isinstance(answer, list))
            rows.append((place, cells, answers))
    if unlabelled:
        log.warning(
            "%s: left out %d tasks that have no annotation, the first at %s.",
            *(name, len(unlabelled), unlabelled[0]),
        )
    controls = {key for _, _, answers in rows for key in answers}
    for place, cells, answers in rows:
        # A text with no entity has no result at all.
        answers = {key: [] for key in sorted(lists)} | answers
        if len(controls) <= 1 and labelled:
            cells["label"] = next(iter(answers.values()), [])
        yield Row(place, cells | answers if len(controls) > 1 else cells)


def _answers(task: Mapping[str, Any]) -> dict[str, Any] | None:
    done = [note for note in task["annotations"] if not note.get("was_cancelled")]
    done = [note for note in done if note.get("ground_truth")] or done
    found = [_results(note["result"]) for note in done]
    if any(other != found[0] for other in found[1:]):
        raise Fault(
            f"its {len(found)} annotations disagree. Keep one, or mark one as the ground truth."
        )
    return found[0] if found else None


def _results(results: list[dict[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for result in results:
        control, value = result.get("from_name", "label"), result.get("value", {})
        kind = next((kind for kind in _VALUES if kind in value), None)
        if "labels" in value and "start" in value:
            span = {key: value.get(key) for key in ("start", "end", "text")}
            found.setdefault(control, []).extend(span | {"label": x} for x in value["labels"])
            found[control].sort(key=lambda span: (span["start"], span["end"]))
        elif kind == "taxonomy":
            found[control] = sorted("/".join(path) for path in value[kind])
        elif kind:
            found[control] = sorted(value[kind]) if kind == "choices" else float(value[kind])
        elif result.get("type") not in ("relation", "textarea"):
            raise Fault(
                f"a result of type {result.get('type')!r} cannot be learned. "
                f"nearfit reads {listing(('labels', *_VALUES))}."
            )
    return found
