"""Find the text that an input shares with stored ones and that is beside the point.

A footer, a banner or a quoted reply can outweigh the message, and make any two texts that have it
neighbours. But shared text may also be the message, as in a near copy or a template.
"""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from nearfit.core.records import Input, Record
from nearfit.model.estimator.local import Neighbours
from nearfit.model.estimator.neighbourhood import SEARCHED
from nearfit.model.snapshot import Snapshot

_PIECE = re.compile(r"(?:[^\n.!?]|[.!?](?=\S))+[.!?]?")  # a sentence, or a line
SHORTEST = 60  # characters that are shared; fewer cannot outweigh a message
FEWEST_WORDS = 3  # of a message
LOOKED_AT = 3  # nearest examples. If shared text matters, they are among those that have it.


def _pieces(text: str) -> list[str]:
    return [
        piece for match in _PIECE.findall(text) if (piece := " ".join(match.lstrip("> ").split()))
    ]


def _text(snapshot: Snapshot, value: Input) -> str:
    """Give an input's text. Of a record's, only the one that weighs most is looked at."""
    text = value.get(snapshot.base.features.fields.main) if isinstance(value, Record) else value
    return text if isinstance(text, str) else ""


def messages(
    snapshot: Snapshot, inputs: Sequence[Input], near: Neighbours | None
) -> dict[int, Input]:
    """Give the inputs that have boilerplate, without it, by their places."""
    if not near or snapshot.base.output.by_word:
        return {}
    texts = (_text(snapshot, value) for value in inputs)
    long = {number: _pieces(text) for number, text in enumerate(texts) if len(text) > SHORTEST}
    if not (long := {number: pieces for number, pieces in long.items() if pieces[1:]}):
        return {}
    serials = snapshot.view.units.serials(near.units[list(long), :LOOKED_AT]).tolist()
    stored = snapshot.store.by_serial({serial for row in serials for serial in row})
    theirs = {serial: _pieces(_text(snapshot, example.input)) for serial, example in stored.items()}
    stripped, main = dict[int, Input](), snapshot.base.features.fields.main
    for (number, pieces), row in zip(long.items(), serials, strict=True):
        others = [theirs.get(serial, []) for serial in row]
        other = max(others, key=lambda other: sum(map(len, {*other} & {*pieces})))
        shared = {*other} & {*pieces}
        message, rest = (" ".join(p for p in text if p not in shared) for text in (pieces, other))
        common = [piece for piece in pieces if piece in shared]
        said = min(len(message.split()), len(rest.split())) >= FEWEST_WORDS
        if (
            said
            and sum(map(len, common)) >= SHORTEST
            and _is_boilerplate(snapshot, common, [message, rest])
        ):
            value = inputs[number]
            stripped[number] = (
                Record({**value, main: message}) if isinstance(value, Record) else message
            )
    return stripped


def _is_boilerplate(snapshot: Snapshot, shared: Sequence[str], messages: Sequence[str]) -> bool:
    """It is, if the examples that lack it are more like the rest of either text than like it."""
    base, units, mark = snapshot.base, snapshot.view.units, max(shared, key=len)
    blocks = base.encoder.encode(base.encoder.items([" ".join(shared), *messages]), every=False)
    cosines, nearest = units.nearest(base.features.join(blocks), SEARCHED)
    visible = np.flatnonzero(units.visible)
    serials = [
        units.serials(chosen).tolist()
        for chosen in (nearest[0], visible[:: len(visible) // SEARCHED + 1])
    ]
    examples = snapshot.store.by_serial({*serials[0], *serials[1]})
    texts = {serial: " ".join(_text(snapshot, e.input).split()) for serial, e in examples.items()}
    holders = {serial: e.target for serial, e in examples.items() if mark in texts[serial]}
    if 2 * sum(serial in holders for serial in serials[1]) > len(serials[1]):
        return False  # Most examples have it, and so the fits have learnt to pass over it.
    agreeing = max(Counter(holders.values()).values(), default=0)
    if agreeing > LOOKED_AT and 4 * agreeing > 3 * len(holders):
        return False  # It is a template, which tells the answer.
    lacking = cosines[0][[serial not in holders for serial in serials[0]]]
    return bool(cosines[1:, 0].max() > lacking.max(initial=0))
