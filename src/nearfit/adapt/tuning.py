"""Choose a fitted model's settings again, the gradient rungs included."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import torch
from torch import Tensor

from nearfit.adapt.choosing import Jury, best_of, fit_settings
from nearfit.adapt.engine import Engine
from nearfit.adapt.ladder import Climb
from nearfit.adapt.memory import View
from nearfit.adapt.points import rows_of
from nearfit.adapt.settings import Settings
from nearfit.progress import progress
from nearfit.records import Example

RATES = (0.03, 0.1)
MOST_FOR_STEPS = 200  # examples that the gradient rungs are tried on


def _started(engine: Engine, view: View, examples: Sequence[Example]) -> tuple[Climb, Jury]:
    items = engine.network.items([example.input for example in examples])
    climb = engine.ladder.start(items, view)
    targets = view.columns.targets([example.target for example in examples], items)
    return climb, Jury(examples, items, view.columns, climb.base, targets)


@torch.no_grad()
def tune(
    engine: Engine, view: View, held: Sequence[Example], aside: Sequence[int], old: Settings
) -> Settings:
    """Judge by `held`, with the stored examples whose serials are `aside` out of the memory."""
    network, bank = engine.network, view.bank
    bank = replace(bank, hidden=torch.cat([bank.hidden, rows_of(bank.keys, aside)]).unique())
    view = View(view.clock, bank, view.columns)
    climb, jury = _started(engine, view, held)
    usual = replace(
        Settings.usual(network.output),
        mix=old.mix,
        reach=old.reach,
        base_calibration=old.base_calibration,
    )
    # The mix concerns only the neighbours that the base has seen, and is kept if they are few.
    seen = float((bank.serials(bank.visible) <= bank.seen).float().mean())
    settings, estimates = fit_settings(
        jury, bank, network.space(climb.reading.views), usual, mixes=seen > 0.5
    )
    settings = jury.settle(estimates, settings)
    if not network.tunable:
        return settings
    start, panel = _started(engine, view, held[:: math.ceil(len(held) / MOST_FOR_STEPS)])
    engine.ladder.local(start, view, settings, math.inf)

    @cache
    def losses(choice: tuple[str, float]) -> Tensor:
        trial = replace(start, rungs=list(start.rungs), late=list(start.late))
        if choice[0] != "local":
            engine.ladder.steps(
                trial, view, replace(settings, rate=choice[1]), choice[0], False, math.inf
            )
            bar.update()
        return panel.losses(trial.estimates)

    choice = ("local", settings.rate)
    with progress("Trying gradient steps", 2 * len(RATES), "trials") as bar:
        for rung in ("top", "all"):
            choice = best_of(choice, [(rung, rate) for rate in RATES], losses)
    if choice[0] == "local":
        return settings
    settings = replace(settings, rung=choice[0], rate=choice[1])
    engine.ladder.local(climb, view, settings, math.inf)
    engine.ladder.steps(climb, view, settings, settings.rung, False, math.inf)
    return jury.settle(climb.estimates, settings)
