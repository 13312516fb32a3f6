"""From a folder and a test file to a report's file."""

import logging
from collections.abc import Collection
from pathlib import Path
from typing import Any

from nearfit.api import evaluation
from nearfit.api.handle import ModelHandle
from nearfit.api.map import Map
from nearfit.core.errors import InputError
from nearfit.formats.readers import ReadOptions, read_examples
from nearfit.formats.writers.sinks import drafting, text_output
from nearfit.maps.folder import is_map
from nearfit.report.of_map import map_report
from nearfit.report.of_model import model_report
from nearfit.store.folder import Folder

log = logging.getLogger("nearfit")


def _refuse(options: Collection[str], served: str) -> None:
    for name in sorted(options):
        raise InputError(f"--{name.replace('_', '-')} does not apply to {served}. Leave it out.")


def _page(folder: Path, test: Path, options: dict[str, Any]) -> str:
    names = folder.resolve().name, test.resolve().name
    if is_map(folder):
        _refuse(options.keys() - {"vectors", "encoding"}, "a map")
        fitted = Map.load(folder)
        return map_report(fitted.info(), fitted.evaluate(test, **options), *names)
    _refuse(options.keys() & {"vectors"}, "a model")
    handle, limit = ModelHandle(Folder(folder)), options.pop("limit", None)
    examples = read_examples(test, None, ReadOptions(**options), handle.schema)[1]
    return model_report(handle, evaluation.sample(examples, limit), *names)


def write_report(folder: Path, test: Path, output: Path, **options: Any) -> None:
    """`options` are the flags that were given to the command."""
    if str(output) != "-" and output.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{output}: a report is HTML. End the name with .html.")
    with drafting(output) as draft, text_output(draft) as stream:
        stream.write(_page(folder, test, options))
    log.info("Wrote %s.", output)
