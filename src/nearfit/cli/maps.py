"""`nearfit map`: fit, apply and evaluate a map between two vector spaces."""

import argparse
import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import nearfit
from nearfit.core.errors import InputError
from nearfit.maps.settings import EXTRAS, METHODS, RETRIEVALS

if TYPE_CHECKING:
    from nearfit.maps.metrics import Evaluation

_VECTORS = "word2vec or fastText text, word2vec binary, or NAME.npy beside NAME.words.txt"
_PAIRS = "a source name and a target name on each line"
_FIT_OPTIONS: dict[str, dict[str, Any]] = {
    "method": {"choices": ("auto", *METHODS), "default": "auto", "help": "(default: auto)"},
    "retrieval": {"choices": RETRIEVALS, "help": "(default: cosine for a named method)"},
    "extras": {
        "type": lambda text: [] if text == "none" else text.split(","),
        "metavar": "A,B",
        "help": f"what a named method adds, or all that auto may try: {', '.join(EXTRAS)}, or none",
    },
    "chimeras": {"type": int, "metavar": "K", "help": "make unseen labels' examples from K seen"},
    "shrink": {"type": float, "metavar": "X", "help": "the ridge penalty"},
    "margin": {"type": float, "metavar": "X", "help": "the lead that the right label should have"},
    "negatives": {"type": int, "metavar": "N", "help": "wrong labels for each pair"},
    "epochs": {"type": int, "metavar": "N", "help": "passes over the pairs"},
    "keep_target": {"action": "store_true", "help": "map into the target space as it is"},
    "limit": {"type": int, "metavar": "N", "help": "read only the first N vectors of each file"},
    "seed": {"type": int, "metavar": "N", "default": 0},
}


def register(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    parser = commands.add_parser("map", help="map one vector space into another")
    verbs = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    fit = verbs.add_parser("fit", help="learn a map from two vector files and a list of pairs")
    fit.add_argument("source", metavar="SOURCE", help=_VECTORS)
    fit.add_argument("target", metavar="TARGET", help="the labels' vectors, likewise")
    fit.add_argument("pairs", metavar="PAIRS", help=_PAIRS)
    fit.add_argument("-o", "--output", metavar="MAP", required=True, help="the folder to write")
    for side in ("source", "target"):
        fit.add_argument(f"--{side}-words", metavar="FILE", help=f"the names of a .npy {side}")
    for name, settings in _FIT_OPTIONS.items():
        fit.add_argument("--" + name.replace("_", "-"), **settings)

    apply = verbs.add_parser("apply", help="give the best labels for words or new vectors")
    apply.add_argument("map", metavar="MAP")
    apply.add_argument("words", metavar="WORD", nargs="*", help="(default: standard input's lines)")
    apply.add_argument("--vectors", metavar="FILE", help="label these new vectors")
    apply.add_argument("--k", "-k", type=int, metavar="N", default=5, help="labels for each input")
    apply.add_argument("--unseen-only", action="store_true", help="bar the training labels")
    apply.add_argument("--evidence", action="store_true", help="show the nearest training pairs")

    evaluate = verbs.add_parser("eval", help="measure precision, hubness and pollution")
    evaluate.add_argument("map", metavar="MAP")
    evaluate.add_argument("pairs", metavar="PAIRS", help=_PAIRS)
    evaluate.add_argument("--vectors", metavar="FILE", help="take the sources from this file")

    export = verbs.add_parser("export", help="write the induced dictionary or the mapped vectors")
    export.add_argument("map", metavar="MAP")
    export.add_argument("--dictionary", metavar="FILE", help="each source's best labels")
    for side in ("source", "target"):
        export.add_argument(f"--{side}", metavar="FILE", help=f"the {side} in the shared space")
    export.add_argument("--k", "-k", type=int, metavar="N", default=1, help="labels to write")
    export.add_argument("--limit", type=int, metavar="N", help="only the first N sources")
    export.set_defaults(run=_export)

    for verb, run in ((fit, _fit), (apply, _apply), (evaluate, _evaluate)):
        verb.add_argument("--encoding", metavar="NAME", help="of the pairs or words (utf-8)")
        verb.add_argument("--json", action="store_true", help="print JSON")
        verb.set_defaults(run=run)


def _fit(arguments: argparse.Namespace) -> None:
    from nearfit.maps.folder import check_destination

    check_destination(Path(arguments.output))  # Before the work, not after it.
    source, target = (
        (words, vectors) if words else vectors
        for words, vectors in (
            (arguments.source_words, arguments.source),
            (arguments.target_words, arguments.target),
        )
    )
    options = {name: getattr(arguments, name) for name in (*_FIT_OPTIONS, "encoding")}
    fitted = nearfit.Map.fit(source, target, arguments.pairs, **options)
    fitted.save(arguments.output)
    info = fitted.info()
    if arguments.json:
        print(json.dumps(info))
        return
    print(
        f"Fitted on {info['pairs']:,} pairs, which cover {info['seen_labels']:,} of "
        f"{info['labels']:,} labels. Saved to {arguments.output}."
    )
    print(", ".join(f"{name} {value}" for name, value in _in_use(info["settings"]).items()))


def _in_use(settings: dict[str, Any]) -> dict[str, Any]:
    idle = () if settings["method"] in ("margin", "intruder") else ("margin", "negatives", "epochs")
    return {name: value for name, value in settings.items() if value and name not in idle}


def _apply(arguments: argparse.Namespace) -> None:
    from nearfit.formats.readers.pairs import read_words

    words = arguments.words or None
    loaded = nearfit.Map.load(arguments.map)
    if words is None and arguments.vectors is None:
        if sys.stdin.isatty():
            raise InputError("Name some words, pipe them in one a line, or give --vectors FILE.")
        words = read_words(Path("-"), arguments.encoding)
    answers = loaded.apply(
        words, vectors=arguments.vectors, k=arguments.k, unseen_only=arguments.unseen_only
    )
    if answers and not any(answer.evidence for answer in answers):
        raise InputError("No input has a vector. Spell words as the source does, in the same case.")
    for answer in answers:
        if arguments.json:
            print(json.dumps(answer.to_dict(), ensure_ascii=False))
            continue
        print(answer.input, *(f"{c.label} {c.score:.3f}" for c in answer.candidates), sep="\t")
        for pair in answer.evidence if arguments.evidence else ():
            print(f"  near {pair.source} -> {pair.label} {pair.similarity:.3f}")


def _evaluate(arguments: argparse.Namespace) -> None:
    result = nearfit.Map.load(arguments.map).evaluate(
        arguments.pairs, vectors=arguments.vectors, encoding=arguments.encoding
    )
    print(json.dumps(result.to_dict(), ensure_ascii=False) if arguments.json else _table(result))


def _table(result: "Evaluation") -> str:
    def share(value: float | None) -> str:
        return "-" if value is None else f"{value:.1%}"

    rows = {
        "all": result.precision,
        f"seen labels ({result.seen_inputs:,})": result.seen,
        f"unseen labels ({result.inputs - result.seen_inputs:,})": result.unseen,
        "harmonic mean": result.harmonic_mean,
        "unseen, with seen barred": result.unseen_only,
    }
    bands = {"0": (0, 0), "1": (1, 1), "2-5": (2, 5), "6-20": (6, 20), "21+": (21, result.inputs)}
    spread = {
        name: sum(many for n, many in result.hub_histogram.items() if low <= n <= high)
        for name, (low, high) in bands.items()
    }
    lines = [
        f"{result.inputs:,} inputs, coverage {share(result.coverage)}",
        " " * 26 + "".join(f"{f'P@{k}':>8}" for k in result.precision),
        *(f"{n:26}" + "".join(f"{share(p):>8}" for p in row.values()) for n, row in rows.items()),
        f"top answer is a training label (pollution): {share(result.pollution)}",
        f"top answer is a hub (N20 > 5): {share(result.hub_share)}",
        "labels by N20: " + ", ".join(f"{name}: {many:,}" for name, many in spread.items()),
        "worst hubs: " + (", ".join(f"{hub} ({n})" for hub, n in result.hubs.items()) or "none"),
    ]
    return "\n".join(lines)


def _export(arguments: argparse.Namespace) -> None:
    files = {name: getattr(arguments, name) for name in ("dictionary", "source", "target")}
    if not any(files.values()):
        raise InputError("Say what to write: --dictionary FILE, --source FILE or --target FILE.")
    nearfit.Map.load(arguments.map).export(**files, k=arguments.k, limit=arguments.limit)
