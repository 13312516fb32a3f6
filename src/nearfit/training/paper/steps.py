"""The gradient rungs: a few steps on an input's neighbours, in a copy that is then dropped."""

import time
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import torch
from torch import nn

from nearfit.core.arrays import Floats
from nearfit.core.plan import Pace, Plan
from nearfit.core.records import Example
from nearfit.encoders.encoder import Item
from nearfit.encoders.text import TextEncoder
from nearfit.model.estimator.head import Head
from nearfit.model.estimator.local import Neighbours
from nearfit.model.memory.memory import View
from nearfit.model.tasks.columns import Columns
from nearfit.model.tasks.output import Output
from nearfit.store.examples import Store
from nearfit.training.finetuning.loop import Recipe, accumulate, labelled, shortened
from nearfit.training.finetuning.network import Network

TUNED_LAYERS = {"top": slice(-2, None), "all": slice(0, None)}
STEPS = Recipe(epochs=3, batch=24, rate=0.0, smoothing=0.0, masking=0.0)
MOST_WINDOWS = 2  # of a neighbour
LONGEST_INPUT = 16  # windows; a longer input stays on the local fit
RATE = 0.1  # the length of a step, whose gradient is clipped to 1
TUNED_SHARE = 0.5
UNSURE_WORDS = 3  # whose neighbours a tagger is tuned on


class Stepper:
    def __init__(self, output: Output, encoder: TextEncoder, head: Head) -> None:
        self._network = Network(output, encoder, head)
        # The seconds for a token of a step. A first guess comes of timing a plain pass.
        probe = encoder.items([("a b " * 16,) * 2 if encoder.unit == "pair" else "a b " * 32])
        self._network.logits(probe)
        began = time.monotonic()
        self._network.logits(probe)
        guess = 2 * (time.monotonic() - began) / probe[0].size
        self._paces: dict[str, Pace] = defaultdict(lambda: Pace(guess))

    def refine(
        self,
        estimates: Floats,
        near: Neighbours,
        items: Sequence[Item],
        view: View,
        store: Store,
        plan: Plan,
    ) -> list[bool | None]:
        """Move the estimates in place. Says of each input if it did, or None if time ran out."""
        output, columns = self._network.output, view.columns
        certainty, done = output.certainty(estimates), list[bool | None]()
        serials, start = view.units.serials(near.units[:, : STEPS.batch]), 0
        for item in items:
            units = slice(start, start := start + len(item))
            too_long = shortened(item, self._network, LONGEST_INPUT).size < item.size
            in_turn = serials[units][certainty[units].argsort(kind="stable")[:UNSURE_WORDS]].T
            picks = list(dict.fromkeys(in_turn.ravel().tolist()))[: STEPS.batch]
            if too_long or not (examples := list(store.by_serial(picks).values())):
                done.append(False)
                continue
            logits = self.tuned(item, examples, columns, plan.method, RATE, plan.deadline)
            done.append(None if logits is None else True)
            if logits is None:
                continue
            # The tuned head has no say on the labels that it lacks.
            tuned, before = columns.from_head(logits), estimates[units]
            if output.exclusive:
                tuned *= (1 - (before * columns.novel).sum(1, keepdims=True)).clip(0, 1)
            before += TUNED_SHARE * ~columns.novel * (tuned - before)
        return done

    @torch.enable_grad()
    def tuned(
        self,
        query: Item,
        neighbours: Sequence[Example],
        columns: Columns,
        rung: str,
        rate: float,
        deadline: float,
    ) -> Floats | None:
        """Give the logits of a network that was tuned on the neighbours, if there is time."""
        assert self._network.body
        items = self._network.encoder.items([example.input for example in neighbours])
        items = [shortened(item, self._network, MOST_WINDOWS) for item in items]
        tokens, began = STEPS.epochs * sum(item.size for item in items), time.monotonic()
        if not self._paces[rung].allows(tokens, deadline):
            return None
        layers = nn.ModuleList(self._network.body.layers[TUNED_LAYERS[rung]])
        matrices = (weight for weight in layers.parameters() if weight.ndim == 2)
        network = self._network.copy(matrices)
        examples = labelled(columns, items, [example.target for example in neighbours])
        optimiser = torch.optim.SGD(network.trained_weights(), rate)
        for _ in range(STEPS.epochs):
            if time.monotonic() > deadline:
                return None
            accumulate(network, columns, examples, np.random.default_rng(0), STEPS)
            nn.utils.clip_grad_norm_(network.trained_weights(), 1.0)
            optimiser.step()
            optimiser.zero_grad()
        self._paces[rung].record(tokens, began)
        return network.logits([query])
