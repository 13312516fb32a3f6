"""A change to a model: one transaction, with its entry in the log."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from nearfit.api import staleness
from nearfit.api.handle import ModelHandle
from nearfit.store.examples import Store
from nearfit.store.history import Author, Entry

Reply: TypeAlias = dict[str, Any]  # in terms of JSON
NOBODY = Author()


class AlreadyDone(Exception):
    """This very request has been carried out before."""

    def __init__(self, reply: Reply) -> None:
        self.reply = reply


@dataclass
class Transaction:
    store: Store
    entry: Entry
    reply: Reply = field(default_factory=dict)  # It is kept for a week, so it holds no input.
    gone: Sequence[int] = ()  # the serials that are no more


@contextmanager
def transaction(handle: ModelHandle, kind: str, by: Author) -> Iterator[Transaction]:
    """The reply gets the number of the change, or None if it touched nothing."""
    with handle.writing() as store:
        if (reply := store.history.replied(by)) is not None:
            raise AlreadyDone(reply)
        yield (change := Transaction(store, store.history.begin(kind)))
        change.reply["change"] = number = change.entry.close(by)
        if number and kind in staleness.TAKING_AWAY:
            whole, bases = store.for_tenant(None), store.bases()
            marked = [staleness.after(whole, b, [whole.history.change(number)]) for b in bases]
            if marked != bases:
                store.set_bases(marked)
                store.postpone(marked[0].latest.name, 0)  # Forgetting is tried at once.
        store.history.remember(by, change.reply)
    for base in store.bases() if change.gone else ():
        handle.folder.cache(store, base).erase(change.gone)
