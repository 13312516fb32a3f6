"""`nearfit add`, `remove`, `export`, `info`, `labels` and `check`."""

import argparse
import json
import logging
from pathlib import Path

from nearfit.cli import history, showing
from nearfit.cli.options import Commands, model_command, open_model, print_json
from nearfit.cli.reading import add_reading_flags, reading_options
from nearfit.core.errors import InputError

log = logging.getLogger("nearfit")


def register(commands: Commands) -> None:
    purpose = "store more examples; they count at once"
    add = model_command(commands, "add", _add, purpose, json=True, by=True, where=True)
    add.add_argument("file", metavar="FILE", help="the examples; - for standard input")
    add.add_argument("--dry-run", action="store_true", help="store nothing; say what would change")
    add.add_argument(
        "--test", metavar="FILE", help="the answers that a dry run watches (default: nearby ones)"
    )
    add.add_argument(
        "--random",
        action="store_true",
        help="these are a random sample of the inputs, and so measure the live accuracy",
    )
    add_reading_flags(add, labelled=True)

    purpose = "erase examples, from the log too; `undo` cannot bring them back"
    remove = model_command(commands, "remove", _remove, purpose, by=True, where=True)
    remove.add_argument("ids", metavar="ID", type=int, nargs="*", help="as `add` and evidence give")
    remove.add_argument("--key", action="append", default=[], help="one of your own ids")
    remove.add_argument("--text", action="append", default=[], help="every example with this text")

    export = model_command(commands, "export", _export, "write out the stored examples", where=True)
    export.add_argument(
        "-o",
        "--output",
        metavar="FILE",
        default="-",
        help="(default: JSON Lines on standard output)",
    )
    export.add_argument(
        "--taxonomy", metavar="FILE", help="write the taxonomy to a table of its own"
    )
    model_command(commands, "info", _info, "describe a model", json=True, where=True)
    check = model_command(
        commands,
        "check",
        _check,
        "list labels that are probably wrong",
        json=True,
        by=True,
        where=True,
    )
    check.add_argument("--limit", type=int, metavar="N", help="list at most this many")
    check.add_argument(
        "--relabel",
        action="store_true",
        help="give the examples that newer ones have superseded their new label, as one change",
    )

    labels = commands.add_parser(
        "labels", help="add, rename, merge or remove a label, or import a taxonomy"
    )
    verbs = labels.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for verb, purpose, other in (
        ("add", "add a label by its name, with no example", None),
        ("rename", "give a label a new name", "NEW"),
        ("merge", "join a label to another", "INTO"),
        ("remove", "remove a label; a class's examples go with it", None),
    ):
        parser = model_command(verbs, verb, _labels, purpose, by=True)
        parser.add_argument("name", metavar="NAME", help="with several outputs, OUTPUT=LABEL")
        parser.set_defaults(verb=verb)
        if other:
            parser.add_argument("other", metavar=other)
        if verb == "add":
            parser.add_argument("--description", metavar="TEXT", help="what its inputs are about")
    purpose = "take in a taxonomy, or a new edition of it"
    importing = model_command(verbs, "import", _import, purpose, json=True, by=True)
    importing.add_argument("file", metavar="FILE", help="a table, a list of paths, or SKOS")
    importing.add_argument("--dry-run", action="store_true", help="only say what would change")


def _import(arguments: argparse.Namespace) -> None:
    model = open_model(arguments)
    edition = model.import_labels(arguments.file, dry_run=arguments.dry_run, by=arguments.by)
    print(json.dumps(edition) if arguments.json else history.edition_text(edition))


def _add(arguments: argparse.Namespace) -> None:
    model, options = open_model(arguments), reading_options(arguments)
    options |= {"by": arguments.by, "test": arguments.test, "where": arguments.where}
    if arguments.dry_run:
        preview = model.add(arguments.file, dry_run=True, **options)
        print(json.dumps(preview) if arguments.json else history.preview_text(preview))
        return
    ids = model.add(arguments.file, random=arguments.random, **options)
    if arguments.json:
        print_json({"ids": ids} | vars(ids))
    else:
        print(history.added_text(ids))


def _remove(arguments: argparse.Namespace) -> None:
    if not (arguments.ids or arguments.key or arguments.text):
        raise InputError("Give the ids of the examples to remove, or --key or --text.")
    options = {"text": arguments.text, "by": arguments.by, "where": arguments.where}
    done = open_model(arguments).remove(arguments.ids, keys=arguments.key, **options)
    count = showing.counted(len(done["erased"]), "example")
    count += f" and {showing.counted(done['pool'], 'input')} of the pool" if "pool" in done else ""
    if done["still_held_by"]:
        log.info("Removed %s. To erase the input itself, remove those too.", count)
    else:
        log.info("Removed %s for good, from the log too.", count)


def _export(arguments: argparse.Namespace) -> None:
    from nearfit.api.model import export
    from nearfit.store.folder import rescue

    if arguments.where:
        open_model(arguments).export(
            arguments.output, taxonomy=arguments.taxonomy, where=arguments.where
        )
    else:
        export(rescue(Path(arguments.model)), arguments.output, arguments.taxonomy)


def _info(arguments: argparse.Namespace) -> None:
    info = open_model(arguments).info(where=arguments.where)
    if arguments.json:
        print_json(info)
    else:
        print(showing.info_text(info))


def _check(arguments: argparse.Namespace) -> None:
    model = open_model(arguments)
    suspects = model.check(arguments.limit, where=arguments.where)
    superseded = [suspect for suspect in suspects if suspect.reason == "superseded"]
    many, listed = (
        showing.counted(len(superseded), "example"),
        superseded if arguments.relabel else suspects,
    )
    change = model.relabel(superseded, by=arguments.by).change if arguments.relabel else None
    if arguments.json:
        print_json(
            {"suspects": [s.to_dict() for s in listed]} | ({"change": change} if change else {})
        )
    elif listed or not arguments.relabel:
        print("\n".join(map(showing.suspect_text, listed)) or "No stored label looks wrong.")
    if change:
        log.info("Relabelled %s. This is change %d, which `nearfit undo` takes back.", many, change)
    elif arguments.relabel:
        log.info("No example is superseded, so none was relabelled.")
    elif superseded:
        log.info("Newer examples have superseded %s. To relabel those, add --relabel.", many)


def _labels(arguments: argparse.Namespace) -> None:
    model = open_model(arguments)
    before, by = model.info(), arguments.by
    if arguments.verb == "add":
        model.add_label(arguments.name, arguments.description, by=by)
    elif arguments.verb == "rename":
        model.rename_label(arguments.name, arguments.other, by=by)
    elif arguments.verb == "merge":
        model.merge_label(arguments.name, arguments.other, by=by)
    else:
        model.remove_label(arguments.name, by=by)
    info = model.info()
    told = [f"The model has {showing.counted(len(info['labels']), 'label')}."]
    if (gone := before["examples"] - info["examples"]) > 0:
        told.append(f"{showing.counted(gone, 'example')} went too; the log keeps them.")
    if info["change"] > before["change"]:
        told.append(f"This is change {info['change']}, which `nearfit undo` takes back.")
    log.info("%s", " ".join(told))
