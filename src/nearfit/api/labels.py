"""The changes to a model's labels."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial

from nearfit.api.cautions import new_labels
from nearfit.api.handle import ModelHandle
from nearfit.api.naming import check_takes_taxonomy, describe, install_taxonomy, label_name
from nearfit.api.renewing import renew
from nearfit.api.transactions import NOBODY, Reply, transaction
from nearfit.core.errors import InputError
from nearfit.core.records import Taxonomy
from nearfit.store import editions
from nearfit.store.examples import Store
from nearfit.store.history import Author, Entry


@contextmanager
def _logged(store: Store, entry: Entry, only: str | None = None) -> Iterator[None]:
    """Log the labels that a block changes. `only` names the one that it can."""
    rows = store.labels.rows if only is None else partial(store.labels.rows_named, only)
    old = rows()
    yield
    for number, row in rows().items():
        if row != old.get(number):
            entry.label(number, old.get(number))


def add_label(
    handle: ModelHandle, name: str, description: str | None, by: Author = NOBODY
) -> Reply:
    name = label_name(name, handle.schema)
    with transaction(handle, "add label", by) as change, _logged(change.store, change.entry, name):
        known = change.store.labels.read().known
        describe(change.store, name, description)
        change.entry.details["label"] = name
        change.reply = new_labels([name], known)
    return change.reply


def add_names(handle: ModelHandle, names: Mapping[str, str], by: Author) -> None:
    """Add, as one change, those of an export's named labels that have no such entry yet."""
    with transaction(handle, "add labels", by) as change, _logged(change.store, change.entry):
        named = change.store.labels.read().descriptions
        for name in [name for name in names if name not in named]:
            describe(change.store, name, names[name])


def relabel(handle: ModelHandle, verb: str, name: str, new: str | None, by: Author) -> Reply:
    """The verb is "rename", "merge" or "remove"."""
    name = label_name(name, handle.schema) if handle.schema.targets else name
    new = None if verb == "remove" else label_name(new or "", handle.schema, name)
    with transaction(handle, f"{verb} label", by) as change, _logged(change.store, change.entry):
        store, number = change.store, change.store.labels.existing(name)
        change.entry.details |= {"label": name} | ({"to": new} if new else {})
        if new == name:
            pass
        elif verb != "rename":
            if new:
                store.labels.existing(new)
            change.gone = store.retire(name, new, change.entry)
        elif new in store.labels.read().known:
            raise InputError(
                f"The model already has the label {new!r}. To join the two, use "
                "`nearfit labels merge`."
            )
        else:
            store.rename({number: str(new)})
        change.reply = {"removed": len(change.gone)}
    return change.reply


def import_taxonomy(handle: ModelHandle, taxonomy: Taxonomy, by: Author, dry_run: bool) -> Reply:
    """Make a taxonomy the model's, as one change. The reply is its `Edition`."""
    check_takes_taxonomy(store := handle.store())
    if dry_run:
        with store.reading():
            return vars(editions.compare(store, taxonomy)[0]) | {"dry_run": True}
    with transaction(handle, "import labels", by) as change, _logged(change.store, change.entry):
        change.reply = dict(vars(install_taxonomy(change.store, taxonomy)))
    if change.reply["change"]:  # A renewal keeps the new names encoded.
        renew(handle)
    return change.reply
