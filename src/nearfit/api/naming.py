"""Put labels in a store by their names, or by a taxonomy, once those are checked."""

from nearfit.core.errors import InputError
from nearfit.core.records import Taxonomy
from nearfit.formats.readers.cells import as_string
from nearfit.formats.readers.table import at
from nearfit.model.base import has_names
from nearfit.store import editions
from nearfit.store.examples import Store


def check_takes_taxonomy(store: Store) -> None:
    if not has_names(store.schema):
        raise InputError("A taxonomy is for a model that gives single texts classes or label sets.")


def describe(store: Store, name: str, description: str | None) -> None:
    if store.schema.task == "score":
        raise InputError("A model of scores has no labels. Give it examples, with `nearfit add`.")
    description = description and checked_text(description, "The description").strip()
    store.labels.describe(label_name(name), description)


def install_taxonomy(store: Store, taxonomy: Taxonomy) -> editions.Edition:
    check_takes_taxonomy(store)
    return editions.install(store, taxonomy)


def checked_text(value: object, what: str) -> str:
    if not isinstance(value, str) or not value.strip():
        raise InputError(f"{what} is {value!r}. Give a text that is not empty.")
    with at(what):
        return as_string(value, "it")


def label_name(value: object) -> str:
    return checked_text(value, "The label's name").strip()
