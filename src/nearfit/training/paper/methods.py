"""The methods top, all, paper and full, for a prediction. They import torch when first used."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, cast
from weakref import WeakKeyDictionary

from nearfit.core import devices, threads
from nearfit.core.arrays import Floats
from nearfit.core.errors import InputError, require_torch
from nearfit.core.plan import Plan
from nearfit.core.predictions import Prediction
from nearfit.core.records import Example, Input
from nearfit.encoders.encoder import Item
from nearfit.encoders.text import TextEncoder
from nearfit.model.base import Base
from nearfit.model.estimator.local import Neighbours
from nearfit.model.snapshot import Snapshot

if TYPE_CHECKING:
    from nearfit.training.paper.steps import Stepper

# A base's stepper, and the device that its network lies on.
_steppers: "WeakKeyDictionary[Base, tuple[Stepper, str | None]]" = WeakKeyDictionary()


@devices.or_on_cpu
def stepper(base: Base) -> "Stepper":
    require_torch("Taking gradient steps")
    from nearfit.training.paper.steps import Stepper

    device = devices.gpu()
    if base not in _steppers or _steppers[base][1] != device:
        _steppers[base] = Stepper(base.output, cast(TextEncoder, base.encoder), base.head), device
    return _steppers[base][0]


@devices.or_on_cpu
def refine(
    snapshot: Snapshot, values: Floats, near: Neighbours, items: Sequence[Item], plan: Plan
) -> list[bool | None]:
    refined = values.copy()  # An attempt that fails midway must leave the values as they were.
    done = stepper(snapshot.base).refine(refined, near, items, snapshot.view, snapshot.store, plan)
    values[:] = refined
    return done


@devices.or_on_cpu
def answers(snapshot: Snapshot, inputs: Sequence[Input], plan: Plan) -> Iterator[Prediction]:
    base, view, encoder = snapshot.base, snapshot.view, snapshot.base.encoder
    if not (isinstance(encoder, TextEncoder) and encoder.trainable):
        raise InputError(
            "The methods paper and full compare words and train a transformer, so they need a "
            "text model whose encoder is one, with safetensors weights."
        )
    require_torch(f"The method {plan.method}")
    from nearfit.training.paper.loop import Paper

    if plan.labels:
        raise InputError(f"The method {plan.method} takes no --labels. Use single.")

    def examples() -> dict[int, Example]:
        store = snapshot.store
        return store.visible(view.clock) if view.among is None else store.by_serial(view.among)

    paper = view.derived(
        f"paper on {devices.gpu()}", lambda: Paper(encoder, base.head, examples(), view.columns)
    )
    with threads.one_blas_thread:  # All now, so that a GPU that fails does so within this call.
        return iter(list(paper.answers(inputs, snapshot.settings.base.calibration, plan)))
