"""Put labels in a store by their names, or by a taxonomy, once those are checked."""

from nearfit.core.errors import InputError
from nearfit.core.records import Schema, Taxonomy, full_label
from nearfit.formats.readers.cells import as_string
from nearfit.formats.readers.table import at, listing
from nearfit.model.base import has_names
from nearfit.store import editions
from nearfit.store.examples import Store


def check_takes_taxonomy(store: Store) -> None:
    if store.schema.targets:
        raise InputError(
            "A taxonomy is for a model with one output. Fit one with a single --target."
        )
    if not has_names(store.schema):
        raise InputError("A taxonomy is for a model that gives single texts classes or label sets.")


def describe(store: Store, name: str, description: str | None) -> None:
    if store.schema.task == "score":
        raise InputError("A model of scores has no labels. Give it examples, with `nearfit add`.")
    description = description and checked_text(description, "The description").strip()
    store.labels.describe(label_name(name, store.schema), description)


def install_taxonomy(store: Store, taxonomy: Taxonomy) -> editions.Edition:
    check_takes_taxonomy(store)
    return editions.install(store, taxonomy)


def checked_text(value: object, what: str) -> str:
    if not isinstance(value, str) or not value.strip():
        raise InputError(f"{what} is {value!r}. Give a text that is not empty.")
    with at(what):
        return as_string(value, "it")


def label_name(value: object, schema: Schema, beside: str = "") -> str:
    """With several outputs it is OUTPUT=LABEL. One that is `beside` another takes its output."""
    name = checked_text(value, "The label's name").strip()
    if not schema.targets:
        return name
    outputs = [column.name for column in schema.targets if column.task != "score"]
    ours = beside.partition("=")[0]
    output, _, label = (part.strip() for part in name.partition("="))
    if ours and output not in outputs:
        output, label = ours, name
    if output not in outputs or not label:
        raise InputError(
            f"This model has several outputs, so write the label {name!r} as OUTPUT=LABEL. "
            f"Those with labels are {listing(outputs) or 'none'}."
        )
    if ours not in ("", output):
        raise InputError(f"{beside!r} is a label of {ours!r}, and cannot become one of {output!r}.")
    return full_label(output, label)
