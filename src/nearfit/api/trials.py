"""Test a model on examples just before they are stored or confirmed."""

from collections.abc import Iterator, Mapping, Sequence

from nearfit.api.evaluation import MAX_ERRORS
from nearfit.core import threads
from nearfit.core.plan import Plan
from nearfit.core.predictions import Prediction
from nearfit.core.records import Example, for_output, labels_of, renamed, teacher_of, tenant_of
from nearfit.model import boilerplate
from nearfit.model.predict import are_sure, chunks, from_blocks, predict
from nearfit.model.scope import of_tenant
from nearfit.model.sharing import with_one_pass
from nearfit.model.snapshot import Snapshot
from nearfit.store.cache import Arrays
from nearfit.store.codec import input_digest
from nearfit.store.trials import Attempt

MOST_TESTED = 500  # of one change's examples, so that a large one is hardly slower
_PLAN = Plan(evidence=0)


def test(
    snapshots: Mapping[str, Snapshot], examples: Mapping[int, Example]
) -> tuple[dict[str, dict[int, Attempt]], dict[int, Arrays]]:
    """Give some examples' answers, by output, and their blocks, which need not be encoded again.

    Each is answered as its own customer. A teacher's label tests nothing.
    """
    schema, encoded = next(iter(snapshots.values())).store.schema, {}
    by_digest = {input_digest(schema, e): n for n, e in examples.items() if not teacher_of(e)}
    # The order of the digests is as good as random, and the same each time.
    chosen = [by_digest[digest] for digest in sorted(by_digest)[:MOST_TESTED]]
    groups: dict[str | None, list[int]] = {}
    for number in chosen:
        groups.setdefault(tenant_of(schema, examples[number]), []).append(number)
    by_output = {}
    for output, snapshot in with_one_pass(snapshots).items():
        attempts, taught = {}, for_output(output, (examples[number] for number in chosen))
        for tenant, numbers in groups.items() if taught else ():
            theirs = snapshot if tenant is None else of_tenant(snapshot, tenant)
            if theirs.view.columns.count:
                with threads.one_blas_thread:
                    answered = _answered(theirs, [examples[number] for number in numbers])
                    for number, (attempt, blocks) in zip(numbers, answered, strict=True):
                        attempts[number], encoded[number] = attempt, blocks
        by_output[output] = {chosen[n]: a for n in taught if (a := attempts.get(chosen[n]))}
    return by_output, encoded


def _answered(
    snapshot: Snapshot, examples: Sequence[Example]
) -> Iterator[tuple[Attempt | None, Arrays]]:
    """Answer as `single` does, but without the stored examples that have these very inputs."""
    store, base = snapshot.store, snapshot.base
    if twins := store.identical_to(examples):
        snapshot = snapshot.without(store.serials_of([*twins.values()]))
    for inputs in chunks(snapshot, [example.input for example in examples]):
        blocks = snapshot.encoder.encode(items := snapshot.encoder.items(inputs))
        answers, estimates = from_blocks(snapshot, inputs, items, blocks, _PLAN)
        messages = boilerplate.messages(snapshot, inputs, estimates.near)
        for n, answer in zip(messages, predict(snapshot, [*messages.values()], _PLAN), strict=True):
            answers[n] = answer
        yield from zip(_attempts(snapshot, answers), base.cached(blocks, items), strict=True)


def _attempts(snapshot: Snapshot, answers: Sequence[Prediction]) -> Iterator[Attempt | None]:
    ids = snapshot.view.columns.labels.ids
    sure = {error: are_sure(snapshot, answers, error) for error in MAX_ERRORS}
    for number, target in enumerate(answer.target for answer in answers):
        if target is None:
            yield None
        else:
            spelt = renamed(target, {name: str(ids[name]) for name in labels_of(target)})
            yield Attempt(spelt, [error for error in MAX_ERRORS if sure[error][number]])
