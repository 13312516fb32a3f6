"""`nearfit log` and `undo`, and changes as text for a terminal."""

import argparse
import logging
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from nearfit.cli.options import Commands, model_command, open_model, print_json
from nearfit.cli.showing import brief, counted, id_ranges, output_prefix, safe

if TYPE_CHECKING:
    from nearfit.api.model import Added

log = logging.getLogger("nearfit")

IN_A_LIST, IN_A_PREVIEW = 3, 10  # examples that are shown


def register(commands: Commands) -> None:
    shown = model_command(
        commands, "log", _log, "list the changes, newest first", json=True, where=True
    )
    shown.add_argument("id", metavar="ID", type=int, nargs="?", help="one example's history")
    shown.add_argument("--key", help="the same, by your own id")
    shown.add_argument("--change", type=int, metavar="N", help="one change, with all its examples")
    shown.add_argument("--before", type=int, metavar="N", help="only the changes below this one")
    shown.add_argument("--limit", type=int, default=100, metavar="N", help="(default: %(default)s)")
    purpose = "take back a change; the log keeps it, so this can be undone too"
    undo = model_command(commands, "undo", _undo, purpose, json=True, by=True, where=True)
    undo.add_argument(
        "change", metavar="CHANGE", type=int, nargs="?", help="(default: the last that stands)"
    )
    undo.add_argument(
        "--model-labelled",
        nargs="?",
        const=True,
        default=False,
        metavar="NAME",
        help="take back all the examples of this teacher (default: of any)",
    )


def _log(arguments: argparse.Namespace) -> None:
    options = {
        name: getattr(arguments, name) for name in ("key", "change", "before", "limit", "where")
    }
    changes = open_model(arguments).log(arguments.id, **options)
    if arguments.json:
        print_json({"changes": changes})
    else:
        most, one = None if arguments.change else IN_A_LIST, bool(arguments.id or arguments.key)
        print(
            "\n".join(_change_text(change, most, one) for change in changes)
            or "No change is logged."
        )
    if len(changes) == arguments.limit and not arguments.change and changes[-1]["change"] > 1:
        log.info("For older changes, add --before %d.", changes[-1]["change"])


def _undo(arguments: argparse.Namespace) -> None:
    model = open_model(arguments)
    done = model.undo(
        arguments.change,
        model_labelled=arguments.model_labelled,
        by=arguments.by,
        where=arguments.where,
    )
    if arguments.json:
        print_json(done)
        return
    kept = " The log keeps their texts; `nearfit remove` erases for good." * bool(done["removed"])
    if "undoes" in done:
        (old,) = model.log(before=done["undoes"] + 1, limit=1, where=arguments.where)
        print(f"Undid change {old['change']}{_by(old)}: {_summary(old)}.{kept}")
    else:
        print(f"Took back {counted(done['removed'], 'model-labelled example')}.{kept}")
    print(f"This is change {done['change']}. To have it back, undo that by its number.")


def _by(change: Mapping[str, Any]) -> str:
    return f" by {safe(change['by'])}" if change["by"] else ""


def _size(change: Mapping[str, Any]) -> int:
    return sum(change.get(name, 0) for name in ("added", "updated", "removed"))


def _summary(change: Mapping[str, Any]) -> str:
    kind = change["kind"]
    if kind in ("remove", "confirm"):
        verb = "erased" if kind == "remove" else "confirmed"
        pool = f" and {counted(change['pool'], 'input')} of the pool" if "pool" in change else ""
        return f"{counted(_size(change), 'example')}{pool} {verb}"
    if kind in ("teacher", "withdraw"):
        verb = "added" if kind == "teacher" else "taken out"
        return f"{counted(_size(change), 'model-labelled example')} {verb}"
    names = " to ".join(safe(change[name]) for name in ("label", "to") if name in change)
    what = f"undo of change {change['undoes']}" if kind == "undo" else f"{kind} {names}".strip()
    words = {"added": "added", "updated": "updated", "removed": "taken out"}
    counts = [f"{counted(change[n], 'example')} {word}" for n, word in words.items() if n in change]
    return ", ".join([what] * (kind not in ("add", "edit")) + counts)


def _input(example: Mapping[str, Any]) -> str:
    names = "text", "text_pair", "image", "fields"
    parts = [brief(example[name]) for name in names if name in example]
    return " | ".join(parts) or safe(example.get("key", "a vector"))


def _target(target: Any, example: Mapping[str, Any]) -> str:
    if isinstance(target, Mapping):
        return "; ".join(output_prefix(name) + _target(t, example) for name, t in target.items())
    if isinstance(target, list):
        text = example.get("text", "")
        parts = (
            p if isinstance(p, str) else f"{text[p['start'] : p['end']]} {p['label']}"
            for p in target
        )
        return brief(", ".join(parts)) or "(none)"
    return f"{target:.4g}" if isinstance(target, float) else safe(str(target))


def _stored(example: Mapping[str, Any]) -> str:
    names = "label", "labels", "value", "entities", "targets"
    return _target(example[next(name for name in names if name in example)], example)


def _changed_outputs(before: Mapping[str, Any], after: Mapping[str, Any]) -> str:
    old, new = (
        {name: _target(t, {}) for name, t in state["targets"].items()} for state in (before, after)
    )
    return "; ".join(
        f"{output_prefix(name)}{old.get(name, '(not given)')} -> {new.get(name, '(not given)')}"
        for name in old | new
        if before["targets"].get(name) != after["targets"].get(name)
    )


def _step_text(step: Mapping[str, Any]) -> str:
    before, after = step.get("before"), step.get("after")
    if not (before and after):
        only = before or after
        what = "" if after else "taken out: "
        return f"#{step['id']}  " + (f"{what}{_stored(only)}  {_input(only)}" if only else "erased")
    label, text = (
        show(after) if show(before) == show(after) else f"{show(before)} -> {show(after)}"
        for show in (_stored, _input)
    )
    label = ("targets" in after and _changed_outputs(before, after)) or label
    meta = f"  meta was {brief(str(before.get('meta', {})))}"
    return f"#{step['id']}  {label}  {text}{meta * (before.get('meta') != after.get('meta'))}"


def _some(lines: Sequence[str], most: int | None, total: int, advice: str) -> list[str]:
    shown = list(lines[:most])
    more = [f"and {total - len(shown):,} more; {advice}"] * (total > len(shown))
    return [f"    {line}" for line in shown + more]


def _change_text(change: Mapping[str, Any], most: int | None, one: bool) -> str:
    time = change["at"].replace("T", " ").replace("+00:00", " UTC")
    undone = f" (undone by {change['undone_by']})" if change["undone_by"] else ""
    steps, advice = [*map(_step_text, change["examples"])], f"see --change {change['change']}"
    head = f"{change['change']}  {time}{_by(change)}: {_summary(change)}{undone}"
    return "\n".join([head, *_some(steps, most, 0 if one else _size(change), advice)])


def changed_answers_text(changed: Sequence[Mapping[str, Any]]) -> str:
    lines = [
        f"{row['outcome']}, row {row['row']}: {_target(row['before'], row)} -> "
        f"{_target(row['after'], row)} (labelled {_stored(row)})  {_input(row)}"
        for row in changed[:IN_A_PREVIEW]
    ]
    shown = _some(lines, None, len(changed), "--json lists them all")
    return "\n".join([f"{counted(len(changed), 'answer')} changed.", *shown])


def added_text(ids: "Added") -> str:
    if ids.change is None:
        return f"Nothing changed: the model has these examples already, as {id_ranges(ids)}."
    same = len(ids) - ids.added - ids.updated
    if ids.added == len(ids):
        return (
            f"Stored {counted(len(ids), 'example')}: {id_ranges(ids)}. This is change {ids.change}."
        )
    return (
        f"Added {ids.added:,}, updated {ids.updated:,} and left {same:,} as they were: "
        f"{id_ranges(ids)}.\nThis is change {ids.change}. `nearfit undo` takes it back; "
        "`nearfit remove` would erase the examples altogether."
    )


def edition_text(edition: Mapping[str, Any]) -> str:
    lines, kinds = [], ("added", "renamed", "moved", "reworded", "dropped")
    for kind in (kind for kind in kinds if edition[kind]):
        labels = edition[kind]
        shown = [f"{a} -> {b}" for a, b in labels.items()] if kind == "renamed" else labels
        lines.append(f"{counted(len(labels), 'label')} {kind}:")
        lines += _some([*map(safe, shown[:IN_A_LIST])], None, len(shown), "--json lists them all")
    if left := edition["left_behind"]:
        lines.append("These labels stay for their examples, until you merge or remove them:")
        shown = [f"{safe(label)}: {id_ranges(ids)}" for label, ids in left.items()]
        lines += _some(shown, IN_A_PREVIEW, len(shown), "--json lists them all")
    if change := edition.get("change"):
        return "\n".join([*lines, f"This is change {change}, which `nearfit undo` takes back."])
    return "\n".join([*lines, "Nothing was changed."])


def preview_text(preview: Mapping[str, Any]) -> str:
    def some(lines: Sequence[str]) -> list[str]:
        return _some(lines, IN_A_PREVIEW, len(lines), "--json lists them all")

    lines = [
        f"Nothing was stored. This would add {preview['added']:,}, update {preview['updated']:,} "
        f"and leave {preview['unchanged']:,} as they are.",
        *some([*map(_step_text, preview["updates"])]),
    ]
    for new in preview["new_labels"]:
        alike, among = (" or ".join(map(safe, new[name])) for name in ("resembles", "among"))
        notes = [f"spelt like {alike}"] * bool(alike) + [f"now answered {among}"] * bool(among)
        whose = f" of {safe(new['output'])}" if "output" in new else ""
        lines.append(
            f"The label {safe(new['label'])}{whose} is new{': ' * bool(notes)}{'; '.join(notes)}."
        )
    rows, flips = preview["contradictions"], preview["flips"]
    lines.append(f"Rows that contradict their neighbours: {len(rows):,}")
    lines += some(
        [
            f"row {row['row']}  {output_prefix(row.get('output'))}{_stored(row)}, "
            f"where they say {_target(row['said'], row)}  {_input(row)}"
            for row in rows
        ]
    )
    fixed, broken = (sum(flip["outcome"] == word for flip in flips) for word in ("fixed", "broken"))
    lines.append(
        f"Answers that would flip: {len(flips):,} of {preview['asked']:,} "
        f"({fixed:,} fixed, {broken:,} broken)"
    )
    lines += some(
        [
            f"{flip['outcome']}  {output_prefix(flip.get('output'))}"
            f"{_target(flip['before'], flip)} -> {_target(flip['after'], flip)}  {_input(flip)}"
            for flip in sorted(flips, key=lambda flip: flip["outcome"])
        ]
    )
    return "\n".join(lines)
