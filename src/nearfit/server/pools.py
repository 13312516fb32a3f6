"""The inputs that the review page is having ranked. They come in several requests."""

from collections.abc import Mapping, Sequence
from typing import Any

from nearfit.api.picking import Pool
from nearfit.core.errors import InputError
from nearfit.core.limits import DEFAULT_PICKS
from nearfit.core.records import Input
from nearfit.model.snapshot import Snapshot
from nearfit.server.limits import MAX_FILE_INPUTS
from nearfit.store.codec import digest
from nearfit.store.history import Conflict

MOST_POOLS, MOST_PICKS = 4, 200
ONE_IN, FEWEST_TO_DRAW_FROM = 10, 50


def _ticket(value: Input) -> int:
    """Give a number that is as good as random. It stays, so that ranking again keeps the draws."""
    return int.from_bytes(digest(value)[8:])


def _with_draws(order: Sequence[dict[str, Any]], tickets: Sequence[int]) -> list[dict[str, Any]]:
    """Give every tenth place to a random input, whether or not it is picked or stored.

    The draws are in random order too, so that it does not matter where a person stops.
    """
    if len(order) < FEWEST_TO_DRAW_FROM:
        return [*order]
    drawn = {entry["row"] for entry in order if not tickets[entry["row"]] % ONE_IN}
    mixed = [entry for entry in order if entry["row"] not in drawn]
    for number, row in enumerate(sorted(drawn, key=tickets.__getitem__), 1):
        mixed.insert(number * ONE_IN - 1, {"row": row, "reason": "random"})
    return mixed


class Pools:
    """For one thread."""

    def __init__(self) -> None:
        self._open: dict[str, tuple[str, Pool, list[int]]] = {}  # with its base and its tickets

    def add(
        self,
        snapshots: Mapping[str, Snapshot],
        name: str,
        inputs: Sequence[Input],
        first: int,
        total: int,
    ) -> dict[str, Any]:
        """Take the inputs from row `first` on. With the last of them, give the queue's order."""
        snapshot = next(iter(snapshots.values()))
        base, pool, tickets = (
            self._open.pop(name) if name in self._open else (snapshot.name, Pool(snapshots), [])
        )
        if (base, pool.size) != (snapshot.name, first):
            raise Conflict("The ranking was cut short, by a refit or a restart. Try again.")
        if first + len(inputs) > MAX_FILE_INPUTS:
            raise InputError(f"A queue holds at most {MAX_FILE_INPUTS:,} inputs. Split them.")
        pool.add(snapshots, inputs)
        tickets += map(_ticket, inputs)
        if pool.size < total:
            self._open = dict([*self._open.items(), (name, (base, pool, tickets))][-MOST_POOLS:])
            return {}
        count = min(MOST_PICKS, max(DEFAULT_PICKS, total // 10))
        picks = {choice.row: choice._asdict() for choice in pool.choices(count)}
        rest = [{"row": row} for row in pool.by_margin() + pool.stored if row not in picks]
        return {"order": _with_draws([*picks.values(), *rest], tickets)}
