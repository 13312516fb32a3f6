"""Climb from the base's estimate through the local fit to gradient steps, as far as is useful."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from nearfit.adapt import gradient
from nearfit.adapt.local import VOTERS, Neighbours, blend, local_fit, vote, weighted_targets
from nearfit.adapt.memory import View
from nearfit.adapt.newcomers import Newcomers
from nearfit.adapt.plan import Plan
from nearfit.adapt.points import points_of
from nearfit.adapt.settings import Settings
from nearfit.encoders.batches import Item
from nearfit.store.examples import Store
from nearfit.tasks.network import Network, Reading

SETTLED, UNSETTLED = 0.9, 0.8  # between these certainties, gradient steps come to count in full
TUNED_SHARE = 0.5
DOUBTFUL_WORDS = 3  # whose neighbours a tagger is tuned on


@dataclass
class Climb:
    """How far a batch of inputs has come."""

    items: Sequence[Item]
    reading: Reading
    pace: float  # the seconds that the encoder took for a token
    base: Tensor  # [R, C]
    estimates: Tensor
    rungs: list[str]
    late: list[bool]
    near: Neighbours | None = None


class Ladder:
    def __init__(self, network: Network, store: Store) -> None:
        self._network, self._store = network, store
        self._tuner, self._newcomers = gradient.Tuner(network), Newcomers(network)
        self._pace = 0.0  # the seconds that the local fit has lately taken for a row

    def start(self, items: Sequence[Item], view: View) -> Climb:
        began = time.monotonic()
        reading = self._network.read(items)
        pace = (time.monotonic() - began) / max(1, sum(item.size for item in items))
        base = view.columns.from_head(reading.logits)
        return Climb(items, reading, pace, base, base, ["base"] * len(items), [False] * len(items))

    def vote(self, climb: Climb, view: View, plan: Plan) -> None:
        if not len(view.bank):
            return
        if "last layer" not in view.derived:
            vectors = self._network.space.last_layer(view.bank.vectors)
            view.derived["last layer"] = replace(view.bank, vectors=vectors, index=None)
        queries = torch.nn.functional.normalize(climb.reading.views[:, 0])
        near = climb.near = vote(view.derived["last layer"], queries, plan.k or VOTERS)
        climb.estimates = weighted_targets(view.bank, view.columns, near.rows, near.weights)
        climb.rungs = ["vote"] * len(climb.items)

    def local(self, climb: Climb, view: View, settings: Settings, deadline: float) -> None:
        began, rows = time.monotonic(), max(1, len(climb.base))
        if began + 1.5 * rows * self._pace > deadline:
            self._pace *= 0.95  # One slow moment must not keep the rung shut for good.
            climb.late = [True] * len(climb.items)
            return
        queries = self._network.space(climb.reading.views)
        if len(view.bank):
            climb.near = local_fit(view.bank, points_of(climb.items, queries), settings)
            climb.estimates = blend(view.bank, view.columns, climb.near, climb.base, settings)
        self._pace += 0.3 * ((time.monotonic() - began) / rows - self._pace)
        if claims := self._newcomers.claims(view):
            climb.estimates = claims.added(climb.estimates, queries)
        if claims or climb.near:
            climb.rungs = ["local"] * len(climb.items)

    def steps(
        self, climb: Climb, view: View, settings: Settings, rung: str, forced: bool, deadline: float
    ) -> None:
        """Tune on the neighbours of the inputs whose answers are not settled, or of all."""
        network, near = self._network, climb.near
        if near is None or not network.tunable:
            return
        output, sizes = network.output, [len(item) for item in climb.items]
        certainty = output.certainty(output.calibrated(climb.estimates, settings.calibration))
        doubts = ((SETTLED - certainty) / (SETTLED - UNSETTLED)).clamp(0, 1)
        serials = view.bank.serials(near.rows[:, : gradient.NEIGHBOURS]).cpu().split(sizes)
        picks = {}
        for number, own in enumerate(certainty.cpu().split(sizes)):
            short = len(climb.items[number].windows) <= gradient.LONGEST_INPUT
            if len(own) and short and (forced or own.min() < SETTLED):
                in_turn = serials[number][own.argsort(stable=True)[:DOUBTFUL_WORDS]].T.flatten()
                picks[number] = list(dict.fromkeys(in_turn.tolist()))[: gradient.NEIGHBOURS]
        examples = self._store.by_serial({serial for own in picks.values() for serial in own})
        jobs = {
            number: gradient.Job(climb.items[number], neighbours)
            for number, own in sorted(picks.items(), key=lambda pick: climb.items[pick[0]].size)
            if (neighbours := {serial: examples[serial] for serial in own if serial in examples})
        }
        tuned = self._tuner.logits(
            list(jobs.values()), view.columns, rung, settings.rate, deadline, climb.pace
        )
        logits = list(climb.reading.logits.split(sizes))
        for place, number in enumerate(jobs):
            if place < len(tuned):
                logits[number], climb.rungs[number] = tuned[place], rung
            else:
                climb.late[number] = True
        reached = torch.tensor([name == rung for name in climb.rungs]).repeat_interleave(
            torch.tensor(sizes)
        )
        shares = TUNED_SHARE * reached.to(doubts) * (1 if forced else doubts)
        # The tuned head has no say on the labels that it lacks.
        estimates, novel = view.columns.from_head(torch.cat(logits)), view.columns.novel
        if output.exclusive:
            estimates = estimates * (1 - (climb.estimates * novel).sum(1, keepdim=True)).clamp(0, 1)
        climb.estimates = climb.estimates.lerp(
            estimates.where(~novel, climb.estimates), shares[:, None]
        )
