"""What the review page needs of a model beyond the promised routes."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from nearfit.api import changes
from nearfit.api.preview import Effect
from nearfit.core.errors import InputError
from nearfit.core.plan import Plan
from nearfit.core.records import (
    Concept,
    Example,
    Input,
    Picture,
    as_a_persons,
    labels_of,
    teacher_of,
)
from nearfit.encoders.matching import matched_words
from nearfit.encoders.text import TextEncoder
from nearfit.model.predict import predict
from nearfit.model.snapshot import Snapshot
from nearfit.model.taxonomy import presented
from nearfit.report.pictures import thumbnail
from nearfit.server.guard import Caller
from nearfit.server.model_service import ModelService
from nearfit.store.codec import digest
from nearfit.store.examples import Store
from nearfit.store.history import Author, Conflict

MATCHED_CHARACTERS = 3000  # at the start of each text
EFFECTS_KEPT, EFFECTS_WAITING = 100, 20


async def answer(service: ModelService, value: Any, caller: Caller) -> dict[str, Any]:
    """Give an input's answer, and the example that a correction of it would edit."""
    (given,) = await service.reader(service.inputs_from, [value])
    while True:
        twin = await service.reader(_twin, service, given)
        (prediction,) = await service.answers([given], Plan(), math.inf, caller, dry_run=True)
        if twin == await service.reader(_twin, service, given):  # Both are of one moment.
            return {"answer": prediction, "twin": None if caller.read_only else twin}


def _twin(service: ModelService, value: Input) -> dict[str, Any] | None:
    with (store := service.handle.store()).reading():
        twin = store.identical([value], store.clock).get(0)
        return service.versioned(store, twin) if twin else None


def are_stored(service: ModelService, values: list[Any]) -> list[bool]:
    store = service.handle.store()
    twins = store.identical(service.inputs_from(values), store.clock)
    return [place in twins for place in range(len(values))]


def scores_without(service: ModelService, number: int) -> dict[str, float]:
    """Score the labels for a stored example, as if it were not stored."""
    snapshot = service.handle.snapshot()
    example = snapshot.store.by_id(number)
    others = snapshot.without(snapshot.store.serials_of([example]))
    answers = predict(others, [example.input], Plan("local", evidence=0))
    return presented(snapshot.view.columns.labels, answers)[0].top_scores()


def labels(service: ModelService) -> dict[str, Any]:
    """Give every label with its name and synonyms, for the page to search."""
    with (store := service.handle.store()).reading():
        version, labels = store.labels.version, store.labels.read()
    concepts = ((label, labels.taxonomy.get(label, Concept())) for label in labels.known)
    return {"version": version, "labels": [[x, c.name, *c.synonyms] for x, c in concepts]}


def matches(service: ModelService, pairs: Sequence[Sequence[str]]) -> list[list[dict[str, Any]]]:
    """For each pair of texts, give the words that are each other's best match."""
    encoder = service.handle.snapshot().base.encoder
    if not isinstance(encoder, TextEncoder):
        raise InputError("Words are matched in texts, and this model reads no words.")
    cut = ([text[:MATCHED_CHARACTERS] for text in pair] for pair in pairs)
    return [list(map(vars, matched_words(encoder, *pair))) for pair in cut]


def picture(service: ModelService, number: int) -> str:
    value = service.handle.store().by_id(number).input
    if not isinstance(value, Picture):
        raise InputError(f"Example {number} is not an image.")
    return thumbnail(value)


def correct(service: ModelService, body: Any, by: Author) -> dict[str, Any]:
    """Store a person's answer, unless it would overwrite, or repeat, what they have not seen."""
    handle, before = service.handle, service.handle.snapshots()
    old = handle.store().by_id(body.id) if body.id else None
    (example,) = [service.edited(old, body.fields)] if old else service.examples_from([body.fields])
    if old and digest(old.input) != digest(example.input):
        raise Conflict(f"Example {old.id} has another input now. Nothing was changed.")

    def check(store: Store) -> Example | None:
        known = store.labels.read().known
        for name in {x for x in labels_of(example.target) if x not in known} - {*body.new_labels}:
            raise Conflict(f"The model has no label {name!r} now. It was renamed or removed.")
        twin = store.identical([example.input], store.clock).get(0)
        twin = None if twin and teacher_of(twin) else twin  # A person's answer outranks it.
        if twin and twin.target == example.target and (not old or old.id == twin.id):
            return twin
        if old:
            changes.check_version(store, old.id, body.version)
        elif twin:
            last = store.history.latest(twin.id)[0]
            since = f", by {store.history.change(last)}" if last else ""
            raise Conflict(
                f"This input is stored with another answer, as example {twin.id}{since}."
            )
        return None

    effect = Effect(before, [handle.store().with_tenant(example)])
    reply = changes.add(handle, [example], by, check, "edit" if old else "add", random=body.random)
    if reply["change"]:
        service.slow.submit(_keep_effect, service, effect, handle.snapshots(), reply)
    return reply


def confirm(service: ModelService, number: int, version: int, by: Author) -> dict[str, Any]:
    """Settle a suspect as it is. If a newer copy overrules it, it becomes the newest again."""
    store = service.handle.store()
    example = store.by_id(number)
    if store.identical_to([example]).get(0, example).id != number:
        return changes.edit(service.handle, as_a_persons(example), version, by)
    return changes.confirm(service.handle, number, version, by)


def _keep_effect(
    service: ModelService, effect: Effect, after: Mapping[str, Snapshot], reply: Any
) -> None:
    """Only counts are kept, so that no erased text stays behind."""
    if service.slow.waiting > EFFECTS_WAITING:
        return
    preview = effect.of(after, reply, None)
    counts = Counter(flip["outcome"] for flip in preview["flips"])
    said = [row["said"] for row in preview["contradictions"]]
    service.effects[reply["change"]] = {"asked": preview["asked"], "flips": counts, "said": said}
    for change in list(service.effects)[:-EFFECTS_KEPT]:
        del service.effects[change]
