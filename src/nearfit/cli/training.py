"""`nearfit fit`, `refit` and `tune`."""

import argparse
import logging
from pathlib import Path
from typing import Any

import nearfit
from nearfit.cli.options import Commands, model_command, open_model, print_json
from nearfit.cli.reading import add_reading_flags, reading_options
from nearfit.cli.showing import next_step, outputs_text
from nearfit.core.errors import InputError

log = logging.getLogger("nearfit")


def register(commands: Commands) -> None:
    fit = commands.add_parser("fit", help="make a model from labelled examples")
    fit.add_argument("train", metavar="TRAIN", nargs="?", help="a file, or a folder of images")
    fit.add_argument("-o", "--output", metavar="MODEL", required=True, help="the folder to write")
    fit.add_argument("--force", action="store_true", help="replace a model that is there")
    fit.add_argument(
        "--name",
        action="append",
        default=[],
        metavar="LABEL",
        help="a label that needs no example; these alone are enough to start from",
    )
    fit.add_argument(
        "--taxonomy", metavar="FILE", help="the labels: a table, a list of paths, or SKOS"
    )
    fit.set_defaults(run=_fit)
    refit = model_command(
        commands, "refit", _refit, "retrain the base model on the stored examples", by=True
    )
    refit.add_argument("--no-backup", action="store_true", help="erase the old base model")
    refit.add_argument("--roll-back", action="store_true", help="go back to the old one instead")
    tune = model_command(
        commands,
        "tune",
        _tune,
        "fit the scores again, on held-out examples",
        json=True,
        by=True,
    )
    for parser in (fit, refit):
        pools = parser.add_mutually_exclusive_group()
        pools.add_argument(
            "--pool", metavar="FILE", help="unlabelled inputs, which help few examples"
        )
        if parser is refit:
            pools.add_argument(
                "--no-pool", dest="pool", action="store_const", const=(), help="erase the pool"
            )
        parser.add_argument("--encoder", metavar="NAME_OR_FOLDER", help="a Hugging Face model")
        parser.add_argument(
            "--prompt", metavar="TEXT", help="put before each text (default: the encoder's own)"
        )
        parser.add_argument(
            "--pooling",
            metavar="HOW",
            help="mean, cls, max, lasttoken, weightedmean or mean_sqrt_len_tokens "
            "(default: the encoder's own)",
        )
        parser.add_argument(
            "--frozen",
            action=argparse.BooleanOptionalAction,
            help="leave the encoder as it is, which takes seconds",
        )
        parser.add_argument("--epochs", type=int, metavar="N", help="(default: by the data's size)")
        parser.add_argument(
            "--head",
            choices=("linear", "bilstm-crf"),
            help="bilstm-crf is the published tagger, on a frozen encoder",
        )
    for parser in (fit, refit, tune):
        parser.add_argument("--dev", metavar="FILE", help="fit the scores to these examples")
        parser.add_argument("--seed", type=int, default=0, metavar="N")
        add_reading_flags(parser, labelled=True)


def _keywords(arguments: argparse.Namespace) -> dict[str, Any]:
    names = ("encoder", "prompt", "pooling", "frozen", "epochs", "head", "pool", "dev", "seed")
    return {name: getattr(arguments, name) for name in names} | reading_options(arguments)


def _fit(arguments: argparse.Namespace) -> None:
    from nearfit.store.folder import holds_model

    def check_output() -> None:
        if holds_model(Path(arguments.output)) and not arguments.force:
            raise InputError(
                f"{arguments.output} already holds a model. Add to it with `nearfit add`, "
                "or replace it and its examples with --force."
            )

    check_output()
    model = nearfit.fit(
        arguments.train, names=arguments.name, taxonomy=arguments.taxonomy, **_keywords(arguments)
    )
    check_output()  # Training takes long enough for one to appear.
    model.save(arguments.output, overwrite=True)
    info, folder = model.info(), arguments.output
    log.info("Saved %s.\n%s\n%s", folder, outputs_text(info), next_step(folder, info))


def _refit(arguments: argparse.Namespace) -> None:
    model = open_model(arguments)
    if arguments.roll_back:
        model.roll_back(by=arguments.by)
        log.info("The earlier base model is in use again. The same command undoes this.")
        return
    model.refit(backup=not arguments.no_backup, by=arguments.by, **_keywords(arguments))
    undo = "" if arguments.no_backup else " `nearfit refit --roll-back` brings back the old one."
    log.info("The new base model is in use.%s\n%s", undo, outputs_text(model.info()))


def _tune(arguments: argparse.Namespace) -> None:
    model = open_model(arguments)
    settings = model.tune(
        arguments.dev, seed=arguments.seed, by=arguments.by, **reading_options(arguments)
    )
    if arguments.json:
        print_json(settings)
    else:
        print(outputs_text(model.info()))
