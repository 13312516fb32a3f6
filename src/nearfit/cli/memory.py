"""`nearfit add`, `remove`, `export`, `info`, `labels` and `check`."""

import argparse
import logging
from pathlib import Path

from nearfit.cli import showing
from nearfit.cli.options import Commands, model_command, open_model, print_json
from nearfit.cli.reading import add_reading_flags, reading_options
from nearfit.errors import InputError

log = logging.getLogger("nearfit")


def register(commands: Commands) -> None:
    add = model_command(commands, "add", _add, "store more examples; they count at once", json=True)
    add.add_argument("file", metavar="FILE", help="the examples; - for standard input")
    add_reading_flags(add, labelled=True)

    remove = model_command(commands, "remove", _remove, "erase stored examples")
    remove.add_argument("ids", metavar="ID", type=int, nargs="*", help="as `add` and evidence give")
    remove.add_argument("--key", action="append", default=[], help="one of your own ids")

    export = model_command(commands, "export", _export, "write out the stored examples")
    export.add_argument(
        "-o",
        "--output",
        metavar="FILE",
        default="-",
        help="(default: JSON Lines on standard output)",
    )
    model_command(commands, "info", _info, "describe a model", json=True)
    check = model_command(
        commands, "check", _check, "list labels that are probably wrong", json=True
    )
    check.add_argument("--limit", type=int, metavar="N", help="list at most this many")

    labels = commands.add_parser("labels", help="add, rename, merge or remove a label")
    verbs = labels.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for verb, purpose, other in (
        ("add", "add a label by its name, with no example", None),
        ("rename", "give a label a new name", "NEW"),
        ("merge", "join a label to another, for good", "INTO"),
        ("remove", "remove a label; a class's examples are erased with it", None),
    ):
        parser = model_command(verbs, verb, _labels, purpose)
        parser.add_argument("name", metavar="NAME")
        parser.set_defaults(verb=verb)
        if other:
            parser.add_argument("other", metavar=other)
        if verb == "add":
            parser.add_argument("--description", metavar="TEXT", help="what its inputs are about")


def _add(arguments: argparse.Namespace) -> None:
    ids = open_model(arguments).add(arguments.file, **reading_options(arguments))
    if arguments.json:
        print_json({"ids": ids})
    else:
        print(f"Stored {showing.counted(len(ids), 'example')}: {showing.id_ranges(ids)}.")


def _remove(arguments: argparse.Namespace) -> None:
    if not arguments.ids and not arguments.key:
        raise InputError("Give the ids of the examples to remove, or your own ids with --key.")
    open_model(arguments).remove(arguments.ids, keys=arguments.key)
    log.info("Removed %s.", showing.counted(len({*arguments.ids, *arguments.key}), "example"))


def _export(arguments: argparse.Namespace) -> None:
    from nearfit.readers import write_examples
    from nearfit.store.folder import rescue

    store = rescue(Path(arguments.model))
    write_examples(arguments.output, store.schema, store)


def _info(arguments: argparse.Namespace) -> None:
    info = open_model(arguments).info()
    if arguments.json:
        print_json(info)
    else:
        print(showing.info_text(info))


def _check(arguments: argparse.Namespace) -> None:
    suspects = open_model(arguments).check(arguments.limit)
    if arguments.json:
        print_json({"suspects": [suspect.to_dict() for suspect in suspects]})
    else:
        print("\n".join(map(showing.suspect_text, suspects)) or "No stored label looks wrong.")


def _labels(arguments: argparse.Namespace) -> None:
    model = open_model(arguments)
    before = model.info()["examples"]
    if arguments.verb == "add":
        model.add_label(arguments.name, arguments.description)
    elif arguments.verb == "rename":
        model.rename_label(arguments.name, arguments.other)
    elif arguments.verb == "merge":
        model.merge_label(arguments.name, arguments.other)
    else:
        model.remove_label(arguments.name)
    info = model.info()
    erased = before - info["examples"]
    note = f" Erased {showing.counted(erased, 'example')}." if erased > 0 else ""
    log.info("The model has %s.%s", showing.counted(len(info["labels"]), "label"), note)
