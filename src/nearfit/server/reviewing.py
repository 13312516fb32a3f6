"""What the review page needs of a model beyond the promised routes."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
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
    Targets,
    as_a_persons,
    labels_of,
    parts_of,
    teacher_of,
)
from nearfit.encoders.matching import matched_words
from nearfit.encoders.records import RecordEncoder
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
    """Give an input's answer, each output's stored `twins`, and the one that a correction edits."""
    (given,) = await service.reader(service.inputs_from, [value])
    while True:
        stored = await service.reader(_stored, service, given)
        (prediction,) = await service.answers([given], Plan(), math.inf, caller, dry_run=True)
        if stored == await service.reader(_stored, service, given):  # Both are of one moment.
            hidden: dict[str, Any] = {"twin": None, "twins": {}}
            return {"answer": prediction} | (hidden if caller.read_only else stored)


def _twins(store: Store, value: Input, outputs: Iterable[str]) -> dict[str, Example]:
    """Give the example that answers for this very input, for each output that has one."""
    found = {name: store.for_output(name).identical([value], store.clock) for name in outputs}
    return {name: store.by_id(twins[0].id) for name, twins in found.items() if twins}


def _stored(service: ModelService, value: Input) -> dict[str, Any]:
    """A person's answer is stored beside a teacher's example, if that has other outputs to keep."""
    with (store := service.handle.store()).reading():
        twins = _twins(store, value, store.schema.outputs)
        free = (e for e in twins.values() if not teacher_of(e) or not store.schema.targets)
        newest = max(free, key=lambda example: store.serials_of([example]), default=None)
        return {
            "twin": newest and service.versioned(store, newest),
            "twins": {name: service.versioned(store, twin) for name, twin in twins.items()},
        }


def are_stored(service: ModelService, values: list[Any]) -> list[bool]:
    store = service.handle.store()
    twins = store.identical(service.inputs_from(values), store.clock)
    return [place in twins for place in range(len(values))]


def _known(service: ModelService, output: str) -> str:
    if output not in service.schema.outputs:
        raise InputError(f"The model has no output {output!r}. /info lists them.")
    return output


def scores_without(service: ModelService, number: int, output: str) -> dict[str, float]:
    """Score an output's labels for a stored example, as if it were not stored."""
    snapshot = service.handle.for_output(_known(service, output)).snapshot()
    example = service.handle.store().by_id(number)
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
    whole = next(iter(service.handle.snapshots().values())).base.encoder
    encoder = whole.text if isinstance(whole, RecordEncoder) else whole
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
        given = parts_of(example.target)
        found = _twins(store, example.input, given).items()
        twins = {name: e for name, e in found if not teacher_of(e)}  # A person outranks a teacher.
        alike = {name: e for name, e in twins.items() if parts_of(e.target)[name] == given[name]}
        if len(alike) == len(given) and (not old or {e.id for e in alike.values()} == {old.id}):
            return next(iter(alike.values()))
        if old:
            changes.check_version(store, old.id, body.version)
        elif twin := next((e for name, e in twins.items() if name not in alike), None):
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


def confirm(
    service: ModelService, number: int, version: int, output: str, by: Author
) -> dict[str, Any]:
    """Settle a suspect as it is. If a newer copy overrules it, it becomes the newest again.

    Of a teacher's several answers, only the one that was confirmed becomes a person's.
    """
    store = service.handle.store()
    example = store.by_id(number)
    if _known(service, output) not in (given := parts_of(example.target)):
        raise Conflict(f"Example {number} has no answer for {output!r} now. Nothing was changed.")
    newest = store.for_output(output).identical_to([example]).get(0, example)
    if newest.id != number or (teacher_of(example) and len(given) > 1):
        target = Targets({output: given[output]}) if output else example.target
        confirmed = replace(as_a_persons(example), target=target)
        return changes.edit(service.handle, confirmed, version, by)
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
