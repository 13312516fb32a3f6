"""Find the stored labels that their neighbours disagree with, by leaving each example out."""

from collections.abc import Iterator
from dataclasses import replace

import torch
from torch import Tensor

from nearfit.adapt.engine import Engine, answers
from nearfit.adapt.evidence import with_evidence
from nearfit.adapt.local import Neighbours, weigh, weighted_targets
from nearfit.adapt.memory import View
from nearfit.adapt.points import rows_of
from nearfit.adapt.settings import Settings
from nearfit.encoders.batches import Item
from nearfit.predictions import Evidence, Suspect
from nearfit.progress import progress
from nearfit.tasks.scores import scale_of

SIBLINGS = 16  # rows of the same example that the search allows for
LEAST_RIDGE = 0.3  # A fit that follows every label closely would pass the wrong ones on.
EVIDENCE = 3


def _left_out(view: View, rows: Tensor, settings: Settings) -> tuple[Neighbours, Tensor]:
    bank = view.bank
    cosines, found = bank.nearest(bank.vectors[rows], settings.k + 1 + SIBLINGS)
    own = bank.serials(found) == bank.serials(rows)[:, None]
    cosines, order = cosines.masked_fill(own, -1e3).sort(descending=True, stable=True)
    k = min(settings.k, found.shape[1] - 1)
    floor = cosines[:, k:].amax(1, keepdim=True).clamp(min=-2)
    queries, cosines = bank.gather(rows, settings.context), cosines.maximum(floor)[:, : k + 1]
    near = weigh(bank, queries, cosines, found.gather(1, order), replace(settings, k=k))
    estimates = weighted_targets(bank, view.columns, near.rows, near.weights)
    if not view.columns.output.per_label:
        estimates += (1 - near.weights.sum(1, keepdim=True)) * bank.values[bank.visible].mean()
    return near, estimates


def _doubts(view: View, settings: Settings) -> tuple[Tensor, Tensor]:
    """Give the serials, and for each how much the memory prefers another answer, from 0 to 1."""
    bank, output = view.bank, view.columns.output
    rows, gaps = bank.visible.nonzero()[:, 0], []
    with progress("Checking", len(rows), "rows") as bar:
        for part in rows.split(256):
            found = output.calibrated(_left_out(view, part, settings)[1], settings.calibration)
            stored = view.columns.dense(bank.codes[part], bank.values[part])
            gaps.append(
                (found - stored).amax(1) - (found * stored).sum(1)
                if output.exclusive
                else (found - stored).abs().amax(1)
            )
            bar.update(len(part))
    doubts = torch.cat(gaps)
    if not output.per_label:
        doubts = torch.erf(doubts / (2 * doubts.square().mean()).sqrt().clamp(min=1e-30)) ** 10
    elif not output.exclusive:
        doubts = 2 * doubts - 1
    serials, owners = bank.serials(rows).unique(return_inverse=True)
    return serials, doubts.new_zeros(len(serials)).scatter_reduce_(0, owners, doubts, "amax")


def _contradictions(engine: Engine, view: View) -> Iterator[Suspect]:
    for example in engine.store.repeated().values():
        newest = engine.store.identical(example.input, view.clock)
        if newest and newest.target != example.target:
            answer = engine.network.output.certain(
                newest.target, newest.input, view.columns.labels.ids
            )
            evidence = (Evidence(newest, answer.task, 1.0, 1.0),)
            yield Suspect(
                example, replace(answer, evidence=evidence, rung="memory"), 1.0, "contradiction"
            )


@torch.no_grad()
def suspects(engine: Engine, view: View, settings: Settings, limit: int | None) -> list[Suspect]:
    found = list(_contradictions(engine, view))[:limit]
    if len(view.bank) < 2:
        return found
    bank, output = view.bank, view.columns.output
    settings = replace(settings, ridge=max(settings.ridge, LEAST_RIDGE))
    serials, doubts = _doubts(view, settings)
    calibration = replace(
        settings.calibration, scale=() if output.per_label else scale_of(bank.values[bank.visible])
    )
    for place in doubts.argsort(descending=True, stable=True).tolist():
        if len(found) == limit or doubts[place] <= (0 if output.per_label else 0.5):
            break
        for serial, example in engine.store.by_serial([int(serials[place])]).items():
            rows = rows_of(bank.keys, [serial])
            near, estimates = _left_out(view, rows, settings)
            item = Item([], bank.spans[rows].cpu().numpy())
            bare = answers(
                view.columns,
                output.calibrated(estimates, calibration),
                [example.input],
                [item],
                calibration,
            )
            unclear = -output.certainty(estimates).cpu().numpy()
            (answer,) = with_evidence(bare, [item], near, unclear, bank, engine.store, EVIDENCE)
            if answer.target != example.target:
                others = tuple(e for e in answer.evidence if e.id != example.id)
                found.append(
                    Suspect(
                        example,
                        replace(answer, evidence=others, rung="local"),
                        float(doubts[place]),
                        "neighbours",
                    )
                )
    return found
