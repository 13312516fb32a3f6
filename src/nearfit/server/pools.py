"""The inputs that the review page is having ranked. They come in several requests."""

from collections.abc import Sequence
from typing import Any

from nearfit.api.picking import Pool
from nearfit.core.errors import InputError
from nearfit.core.limits import DEFAULT_PICKS
from nearfit.core.records import Input
from nearfit.model.snapshot import Snapshot
from nearfit.server.limits import MAX_FILE_INPUTS
from nearfit.store.history import Conflict

MOST_POOLS, MOST_PICKS = 4, 200


class Pools:
    """For one thread."""

    def __init__(self) -> None:
        self._open: dict[str, tuple[str, Pool]] = {}  # each with the name of its base

    def add(
        self, snapshot: Snapshot, name: str, inputs: Sequence[Input], first: int, total: int
    ) -> dict[str, Any]:
        """Take the inputs from row `first` on. With the last of them, give the queue's order."""
        base, pool = self._open.pop(name) if name in self._open else (snapshot.name, Pool(snapshot))
        if (base, pool.size) != (snapshot.name, first):
            raise Conflict("The ranking was cut short, by a refit or a restart. Try again.")
        if first + len(inputs) > MAX_FILE_INPUTS:
            raise InputError(f"A queue holds at most {MAX_FILE_INPUTS:,} inputs. Split them.")
        pool.add(snapshot, inputs)
        if pool.size < total:
            self._open = dict([*self._open.items(), (name, (base, pool))][-MOST_POOLS:])
            return {}
        count = min(MOST_PICKS, max(DEFAULT_PICKS, total // 10))
        picks = {choice.row: choice._asdict() for choice in pool.choices(count)}
        rest = [{"row": row} for row in pool.by_margin() + pool.stored if row not in picks]
        return {"order": [*picks.values(), *rest]}
