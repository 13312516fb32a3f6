"""Results as text for a terminal."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import TYPE_CHECKING, Any

from nearfit.core.outputs import by_output

if TYPE_CHECKING:
    from nearfit.core.predictions import Evidence, Pick, Prediction, Suspect

WIDTH = 72  # of a quoted text
MOST_LABELS, WEAKEST = 30, 3
POOLS = {
    "used": " The pool is used.",
    "hurts": " The pool is not used, since held-out examples did better without it.",
    "small": " The pool is not used, since it is too small for these labels and examples.",
}
AS_A_WHOLE = {
    "multilabel": ", with all of an input's labels right",
    "entities": ", with all of a text's entities right",
}
METHODS = {
    "base": "the base model alone",
    "vote": "nearest neighbours",
    "single": "nearfit's default",
}
RUNTIMES = {
    "onnxruntime": "ONNX Runtime",
    "torch": "torch, since the encoder has no ONNX graph",
    "numpy": "NumPy",
    "function": "your function",
}


def safe(text: str) -> str:
    """Keep a user's text on one line, and its control codes away from the terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in " ".join(text.split()))


def brief(value: Any, width: int = WIDTH) -> str:
    if isinstance(value, Mapping):  # The long fields of a record share the room.
        texts = {name: x if isinstance(x, str) else f"{x:.15g}" for name, x in value.items()}
        width = max(width // max(1, sum(len(x) > width // 2 for x in texts.values())), width // 3)
        return " | ".join(f"{safe(name)}: {brief(text, width)}" for name, text in texts.items())
    if isinstance(value, tuple):
        return " | ".join(map(brief, value))
    if hasattr(value, "shape"):
        return f"[{', '.join(f'{x:.3g}' for x in value[:4])}{', ...' * (len(value) > 4)}]"
    text = safe(getattr(value, "name", value)[: 4 * WIDTH])
    return text if len(text) <= width else text[: width - 3] + "..."


def output_prefix(output: str | None) -> str:
    return f"{safe(output)}: " if output else ""


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def id_ranges(ids: Sequence[int]) -> str:
    groups = groupby(enumerate(sorted(ids)), lambda entry: entry[1] - entry[0])
    runs = [[number for _, number in run] for _, run in groups]
    shown = ", ".join(f"{run[0]} to {run[-1]}" if run[1:] else str(run[0]) for run in runs[:8])
    return f"id{'s' * (len(ids) > 1)} {shown}{', ...' * (len(runs) > 8)}"


def table(rows: Sequence[Sequence[str]], indent: str = "") -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ("  ".join(map(str.ljust, row, widths)) for row in rows)
    return "\n".join(indent + line.rstrip() for line in lines)


def _named(label: str, names: Mapping[str, str]) -> str:
    """A path ends in its name already."""
    return label if label.endswith(name := names.get(label, "")) else f"{label} {name}"


def _target(target: Any, text: Any = "", names: Mapping[str, str] = {}) -> str:
    if isinstance(target, float):
        return f"{target:.4g}"
    if isinstance(target, tuple):
        parts = (
            _named(p, names) if isinstance(p, str) else f"{text[p.start : p.end]} {p.label}"
            for p in target
        )
        return safe(", ".join(parts)) or "(none)"
    return safe(_named(target, names))


def _answer(answer: "Prediction", value: Any, names: Mapping[str, str] = {}) -> str:
    names = names or answer.names
    if answer.no_answer == "blank":
        return "no answer: the input is blank"
    if answer.no_answer == "no labels":
        return "no answer: it has no labels"
    if answer.targets:
        parts = answer.targets.items()
        return "; ".join(output_prefix(name) + _answer(part, value) for name, part in parts)
    sure = "" if answer.score is None or answer.task == "entities" else f" ({answer.score:.2f})"
    if answer.no_answer and answer.answered_by:
        return f"unsure: {_target(answer.target, value, names)}{sure}"
    if answer.no_answer and answer.task != "class":
        return f"unsure{sure}"
    if answer.no_answer:
        return "none of these" + (
            f"; the best guess is {_target(answer.guess, names=names)}{sure}"
            if answer.guess
            else ""
        )
    below = (
        f"; below it, the best guess is {_target(answer.guess, names=names)}"
        if answer.guess and not answer.answered_by
        else ""
    )
    return _target(answer.target, value, names) + sure + below


def _evidence(items: Sequence["Evidence"], indent: str, names: Mapping[str, str] = {}) -> list[str]:
    rows = []
    for item in items:
        value: Any = item.example.input
        label = _target(item.label, value, names)
        if span := item.mention:
            before = value[max(0, span.start - 30) : span.start]
            value = f"{before}[{value[span.start : span.end]}]{value[span.end :]}"
        figures = f"similarity {item.similarity:.2f}  weight {item.weight:5.2f}"
        rows.append((f"#{item.id}" if item.id else "taxonomy", label, figures, brief(value)))
    return [table(rows, indent)] if rows else []


def prediction_text(value: Any, answer: "Prediction") -> str:
    parts = {"": answer} if answer.no_answer == "blank" else answer.targets or {"": answer}
    lines = (line for name, part in parts.items() for line in _answer_lines(value, part, name))
    return "\n".join([brief(value), *lines])


def _answer_lines(value: Any, answer: "Prediction", output: str) -> list[str]:
    line = f"  {output_prefix(output)}{_answer(answer, value)}"
    if answer.rung == "words":
        line += "   from the words alone"
    elif answer.rung == "teacher":
        line += "   from the teacher" + (
            f"; nearfit's guess: {safe(answer.guess)}" if answer.guess else ""
        )
    elif (base := answer.base) and _differs(answer, base) and not _prefers_none(base):
        line += f"   base model alone: {_answer(base, value, answer.names)}"
    lines = [line + "   stopped early to keep to --budget" * answer.stopped_early]
    for entity in answer.entities:
        place = f"{entity.start}-{entity.end}"
        lines.append(
            f"  {brief(entity.text)}: {safe(entity.label)} ({entity.score:.2f}) at {place}"
        )
        lines += _evidence(entity.evidence, "    ")
    if not any(entity.evidence for entity in answer.entities):
        lines += _evidence(answer.evidence, "    ", answer.names)
    return lines


def _differs(answer: "Prediction", base: "Prediction") -> bool:
    return answer.adapted and not answer.no_answer and base.target != answer.target


def _prefers_none(answer: "Prediction") -> bool:
    """A base that has seen no example gives every class the same score."""
    count = len(answer.packed_scores.labels) if answer.label else 0
    return count > 1 and (answer.score or 0) * count < 1.001


def suspect_text(suspect: "Suspect") -> str:
    from nearfit.core.records import teacher_of  # Slow to import.

    example, value = suspect.example, suspect.example.input
    sources = {"contradiction": "a newer copy says", "superseded": "newer examples say"}
    source = sources.get(suspect.reason, "its neighbours say")
    stored = _target(example.target, value, suspect.suggestion.names)
    said = f"stored as {stored}; {source} {_answer(suspect.suggestion, value)}"
    said = (f"model-labelled by {safe(name)}; " if (name := teacher_of(example)) else "") + said
    evidence = _evidence(suspect.suggestion.evidence, "    ", suspect.suggestion.names)
    return "\n".join(
        [f"#{example.id}  {brief(value)}", f"  {output_prefix(suspect.output)}{said}", *evidence]
    )


def pick_text(pick: "Pick") -> str:
    why = f"{pick.reason}; stands for {counted(pick.stands_for, 'input')}"
    guess = "\n  " if pick.guess.targets else "; guess: "
    return f"{brief(pick.input)}\n  {why}{guess}{_answer(pick.guess, pick.input)}"


def teacher_line(figures: Mapping[str, Any]) -> str:
    line = f"{figures['asked']:,} asked, {figures['alone']:,} answered alone"
    line += f", {figures['failed']:,} unanswered" * bool(figures["failed"])
    if figures["tokens"]:
        line += f"; {figures['tokens']:,} tokens spent, about {figures['tokens_saved']:,} saved"
    if (accuracy := figures["own_accuracy"]) is not None:
        line += f"; alone it is right about {accuracy:.0%} of the time"
    if (accuracy := figures["teacher_accuracy"]) is not None:
        basis = f" on {figures['audited']} examples by people" if figures["audited"] else " at most"
        line += f"; the teacher is {accuracy:.0%} right{basis}"
    if not figures["max_error"]:
        return line + "; nearly every input has to be asked" * figures["out_of_reach"]
    if (error := figures["checked_error"]) is not None:
        line += f"; by {counted(figures['checked'], 'check')}, about {error:.1%} disagree"
    bound = f"{100 * figures['max_error']:g}%"
    return line + (
        f"; {bound} is out of reach" if figures["out_of_reach"] else f" (allowed: {bound})"
    )


def _held_out_text(part: Mapping[str, Any]) -> str:
    settings = part["settings"]
    examples = counted(settings["held_out"], "example")
    if (error := settings.get("held_out_error")) is not None:
        text = f"On {examples} that were held out, answers are off by {error:.3g} on average."
    elif (accuracy := settings["held_out_accuracy"]) is not None:
        text = f"Held-out accuracy: {accuracy:.1%} on {examples}{AS_A_WHOLE.get(part['task'], '')}."
    else:
        text = "The accuracy is unknown, since there are too few examples to hold some out."
    return text + POOLS.get(settings.get("pool", ""), "")


def outputs_text(info: Mapping[str, Any]) -> str:
    """Say how each output did on held-out examples."""
    parts = by_output(info).items()
    return "\n".join(output_prefix(name) + _held_out_text(part) for name, part in parts)


def next_step(folder: str, info: Mapping[str, Any]) -> str:
    inputs = {"text": "--input TEXT", "image": "--input IMAGE"}.get(info["input"], "FILE")
    where = ["--where", f"{info['tenant_key']}=NAME"] if "tenant_key" in info else []
    return safe(f"Next: nearfit predict {shlex.join([folder, *where])} {inputs}")


def _share(row: Mapping[str, Any], name: str = "accuracy") -> str:
    low, high = row["interval"]
    return f"{row[name]:.1%} ({low:.1%} to {high:.1%}) of {row['answers']:,}"


def _live_rows(live: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    within = f" within {live['tolerance']:.3g}" if "tolerance" in live else ""
    if drawn := live["random_sample"]:
        since = f"since {drawn['since'][:10]}"
        yield "live accuracy", f"{_share(drawn)} random inputs are right{within}, {since}"
        if drawn["over_time"][1:]:
            yield "  over time", " ".join(f"{p['accuracy']:.0%}" for p in drawn["over_time"])
        weakest = sorted(drawn["labels"].items(), key=lambda entry: entry[1]["interval"][1])
        for label, row in weakest[:WEAKEST]:
            if row["accuracy"] < drawn["accuracy"]:
                yield "  weak label", f"{safe(label)}: {_share(row)}"
        for row in drawn["max_errors"]:
            wrong = f"{_share(row, 'error')} are wrong" + ", which is too many" * row["exceeded"]
            yield f"  --max-error {row['max_error']}", f"answers {row['answered']:.0%}; {wrong}"
    else:
        yield "live accuracy", "unknown: label a random sample, and give it to `add --random`"
    if biased := live["biased_sample"]:
        yield "biased accuracy", f"{_share(biased)} corrected or chosen inputs; not the true rate"
    for move in live["moved"]:
        inputs = f"{counted(move['inputs'], 'input')} since {move['since'][:10]}"
        yield "seems to have moved", f"{safe(move['from'])} -> {safe(move['to'])}, by {inputs}"


def _settings_rows(part: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    if settings := part.get("settings"):
        yield "tested", _held_out_text(part)
    if weights := settings and settings.get("fields"):
        yield "field weights", ", ".join(f"{safe(name)} {w:.2f}" for name, w in weights.items())


def info_text(info: Mapping[str, Any]) -> str:
    examples = f"{info['examples']:,}, of which {info['unseen_by_base']:,} came after the last fit"
    task = counted(len(info["targets"]), "output") if "targets" in info else info["task"]
    fields = [f"{safe(field['name'])} ({field['kind']})" for field in info.get("fields", ())]
    rows = [
        ("task", f"{task}, {info['input']} input"),
        *[("fields", ", ".join(fields))] * bool(fields),
        ("encoder", safe(info["encoder"]) + ", frozen" * info["frozen"]),
        ("runs on", RUNTIMES[info["runtime"]]),
        ("format", str(info["format"])),
        ("state", f"model {info['identity']}, change {info['change']}"),
        ("examples", examples),
        *[("pool", counted(info.get("pool", 0), "unlabelled input"))] * ("pool" in info),
        *_settings_rows(info),
    ]
    if "tenants" in info:
        rows.append(("customers", f"{len(info['tenants']):,}, by {safe(info['tenant_key'])}"))
    if gone := info["removed_but_in_base"]:
        rows.append(
            ("removed", f"{gone:,} removed or changed, but still in the base model's weights")
        )
    if info["can_roll_back"]:
        rows.append(("backup", "`nearfit refit --roll-back` brings back the earlier base model"))
    for name, figures in info.get("teachers", {}).items():
        rows.append(("teacher", f"{safe(name)}: {teacher_line(figures)}"))
    if "targets" not in info:
        return _output_text(info, "", rows)
    blocks = [table(rows)]
    for name, part in info["targets"].items():
        head = "output", f"{safe(name)}: {part['task']}, {counted(part['examples'], 'example')}"
        blocks.append(_output_text(info, name, [head, *_settings_rows(part)]))
    return "\n\n".join(blocks)


def _output_text(info: Mapping[str, Any], output: str, rows: list[tuple[str, str]]) -> str:
    from nearfit.core.records import full_label  # Slow to import.

    part = by_output(info)[output]
    rows += _live_rows(part["live"]) if "live" in part else ()
    if not part["labels"]:
        return table(rows)
    labels = sorted(part["labels"].items(), key=lambda entry: -entry[1])
    shown = [
        (
            safe(_named(name, info.get("names", {}))),
            f"{count:,}",
            brief(info["descriptions"].get(full_label(output, name), "")),
        )
        for name, count in labels
    ]
    if len(shown) > MOST_LABELS:
        shown[MOST_LABELS - 5 : -5] = [("...", "", "--json lists them all")]
    return f"{table([*rows, ('labels', str(len(labels)))])}\n{table(shown, '  ')}"


def _figure(value: Any, form: str = ".4f") -> str:
    return "-" if value is None else format(value, form)


def _gain(row: Mapping[str, Any]) -> str:
    gain, interval = _figure(row.get("gain"), "+.4f"), row.get("interval")
    return f"{gain} ({interval[0]:+.4f} to {interval[1]:+.4f})" if interval else gain


def failure_line(result: Mapping[str, Any], output: str) -> str:
    method, least = result["gate"]["method"], result["gate"]["fail_under"]
    score = result["methods"][method]["score"]
    shown = "undefined" if score is None else f"{score:.6g}"
    what = f"the {result['metric']} of {method}" + f" for {safe(output)}" * bool(output)
    return f"Failed: {what} is {shown}, and must be {least:g} or more."


def comparison_table(result: Mapping[str, Any], other: str) -> str:
    against = result["against"]
    header = "against", result["metric"], "fixed", "broken", f"gain of {against['method']} (95%)"
    counts = (f"{against[name]:,}" for name in ("fixed", "broken"))
    return table([header, (safe(other), _figure(against["score"]), *counts, _gain(against))])


def evaluation_text(result: Mapping[str, Any], by_label: bool) -> str:
    metric, methods = result["metric"], result["methods"]
    first = next(iter(methods.values()))
    others = [
        n
        for n in ("macro_f1", "top_5", "mrr", "pearson", "spearman", "rmse")
        if n in first and n != metric
    ]
    counts = {"fixed": ",", "broken": ","} | ({"spurious": "+,"} if metric == "span_f1" else {})
    rows = [("method", metric, *others, "ms/input", *counts, "gain over base (95%)")]
    for name, row in methods.items():
        scores = (_figure(row[key]) for key in ("score", *others))
        changes = (_figure(row.get(key), form) for key, form in counts.items())
        rows.append((name, *scores, f"{row['ms_per_input']:.1f}", *changes, _gain(row)))
    parts = [
        counted(result["inputs"], "input") + (f"; {result['rule']}" if "rule" in result else ""),
        table(rows),
    ]
    if len(explained := [f"{name}: {METHODS[name]}" for name in methods if name in METHODS]) > 1:
        parts.append(f"({'; '.join(explained)})")
    name, last = [*methods.items()][-1]
    if (unseen := last.get("unseen")) and unseen["inputs"] < result["inputs"]:
        parts.append(
            f"Of {counted(unseen['inputs'], 'input')} whose label has no example, {name} gets "
            f"{unseen['score']:.1%} right, and gives {unseen['pollution']:.1%} a label with one."
        )
    if levels := max((len(row.get("levels", ())) for row in methods.values()), default=0):
        header = ("method", *(f"level {depth + 1}" for depth in range(levels)))
        cells = (
            (n, *map(_figure, (r["levels"] + [None] * levels)[:levels])) for n, r in methods.items()
        )
        parts.append("\n" + table([header, *cells]))
    for name, row in methods.items() if by_label and "labels" in first else ():
        figures = [
            (
                safe(label),
                *(_figure(of_label[key]) for key in ("precision", "recall", "f1")),
                str(of_label["support"]),
            )
            for label, of_label in row["labels"].items()
        ]
        parts.append("\n" + table([(name, "precision", "recall", "f1", "support"), *figures]))
    return "\n".join(parts)
