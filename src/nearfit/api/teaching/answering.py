"""Answer what the model is sure of, ask a teacher about the rest, and store what it says."""

import copy
import math
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, zip_longest
from numbers import Real
from typing import Any
from weakref import WeakKeyDictionary, proxy

from numpy.random import default_rng

from nearfit.api import bulk, changes
from nearfit.api.answering import plans
from nearfit.api.handle import ModelHandle
from nearfit.api.teaching.calls import Batch, Calls, warn, was_sent
from nearfit.api.teaching.control import MOST_LEFT_OUT, Control, Guesses, decide
from nearfit.api.teaching.failures import Declined, Failure, NoneOfThese, UnknownLabel
from nearfit.api.teaching.function import Ask, FunctionTeacher
from nearfit.api.teaching.ledger import Ledger, is_out_of_reach, summary
from nearfit.api.teaching.teacher import Question, Teacher, teachable, usable
from nearfit.core.errors import InputError, check_count
from nearfit.core.limits import DEFAULT_CALLS, DEFAULT_TIMEOUT
from nearfit.core.plan import Plan
from nearfit.core.predictions import Prediction
from nearfit.core.records import (
    MODEL_LABELLED,
    Example,
    Input,
    Partial,
    Schema,
    Target,
    Targets,
    teacher_of,
)
from nearfit.formats.readers import InputRow
from nearfit.model.predict import are_sure
from nearfit.model.tasks import OUTPUTS
from nearfit.model.taxonomy import presented
from nearfit.store.codec import digest
from nearfit.store.folder import Folder
from nearfit.store.history import Author

AT_ONCE = 32  # inputs, after which the teacher's answers are stored and count
# Seconds that an input waits for a busy teacher. A server's callers have timeouts of their own.
PATIENCE, PATIENCE_IN_A_SERVER = 120, 5
NEAR_EXAMPLES = 5  # among which people's are looked for, to try the teacher on
_ledgers: WeakKeyDictionary[Folder, dict[tuple[object, ...], Ledger]] = WeakKeyDictionary()


def teaching(
    handle: ModelHandle,
    teacher: Ask | str | None,
    plan: Plan,
    teacher_model: str | None = None,
    max_calls: int | None = None,
    teacher_timeout: float | None = None,
    period: float = math.inf,
) -> "Teaching | None":
    """Check the options, and give what answers with the teacher, if there is one."""
    if teacher is None:
        if (teacher_model, max_calls, teacher_timeout) != (None, None, None):
            raise InputError("--teacher-model, --teacher-timeout and --max-calls need --teacher.")
        return None
    if not is_plain(replace(plan, max_error=None, max_errors=())):
        raise InputError("A teacher takes no --method, --k, --budget, --where or --labels.")
    if not teachable(handle.schema):
        raise InputError("A teacher gives classes, label sets or entities, not scores.")
    timeout = DEFAULT_TIMEOUT if teacher_timeout is None else teacher_timeout
    if not (isinstance(timeout, Real) and 0 < float(timeout) < math.inf):
        raise InputError(f"--teacher-timeout is {timeout!r}. Give a number of seconds.")
    check_count("max_calls", calls := DEFAULT_CALLS if max_calls is None else max_calls, 0)
    if callable(teacher):
        asked: Teacher = FunctionTeacher(teacher, teacher_model)
    elif handle.schema.kind in ("text", "pair", "record"):
        from nearfit.api.teaching.endpoint import Endpoint

        patience = PATIENCE_IN_A_SERVER if math.isfinite(period) else PATIENCE
        asked = Endpoint(str(teacher), teacher_model, float(timeout), patience)
    else:
        raise InputError("A teacher at a URL reads texts. For this model, give a Python function.")
    return Teaching(handle, asked, max_errors_of(handle.schema, plan), calls, period)


def max_errors_of(schema: Schema, plan: Plan) -> dict[str, float | None]:
    """Give the error that a plan allows each output that can be taught."""
    errors = {name: part.max_error for name, part in plans(schema, plan).items()}
    for name in (name for name in errors if errors[name] and name not in teachable(schema)):
        raise InputError(f"An error rate is for classes and label sets, and {name!r} is a score.")
    return {name: (error := errors[name]) and float(error) for name in teachable(schema)}


def taught_rows(
    teaching: "Teaching", rows: Iterable[InputRow], plan: Plan, piped: bool
) -> Iterator[tuple[InputRow, Prediction]]:
    try:
        for batch in bulk.batches_so_far(rows) if piped else bulk.batches(rows, AT_ONCE):
            answers = teaching.predict([row.input for row in batch], plan.evidence, plan.top_labels)
            yield from zip(batch, answers, strict=True)
    finally:
        teaching.save()


def is_plain(plan: Plan) -> bool:
    return plan == Plan(evidence=plan.evidence, top_labels=plan.top_labels)


class Teaching:
    """Threads may share it."""

    def __init__(
        self,
        handle: ModelHandle,
        teacher: Teacher,
        max_errors: Mapping[str, float | None],
        most_calls: int,
        period: float,
    ) -> None:
        self._handle, self.teacher, self.max_errors = handle, teacher, max_errors
        self.random = default_rng()
        known, key = _ledgers.setdefault(handle.folder, {}), (teacher.name, *max_errors.items())
        if key not in known:
            known.setdefault(key, Ledger(proxy(handle.folder), teacher.name, max_errors))
        self._ledger = known[key]
        self._calls = Calls(teacher, self._ledger.pending, most_calls, period)

    def of(self, handle: ModelHandle) -> "Teaching":
        """Teach one customer's part of the model, within the same cap on calls."""
        teaching = copy.copy(self)
        teaching._handle = handle
        return teaching

    def plan(self, evidence: int, top_labels: int | None = None) -> Plan:
        needed = max(evidence, self.teacher.examples_shown, NEAR_EXAMPLES)
        return Plan(evidence=needed, top_labels=top_labels)

    def predict(
        self, inputs: Sequence[Input], evidence: int, top_labels: int | None = None
    ) -> list[Prediction]:
        answers = []
        for start in range(0, len(inputs), AT_ONCE):
            batch = inputs[start : start + AT_ONCE]
            answers += self.taught(
                batch, self._handle.predict(batch, self.plan(evidence, top_labels)), evidence
            )
        if len(inputs) > 1:  # One at a time, they are saved each second.
            with self._ledger.lock:
                self._ledger.save_if_changed()
        return answers

    def save(self) -> None:
        with self._ledger.lock:
            self._ledger.save()

    def summary(self) -> dict[str, Any]:
        with self._ledger.lock:
            return summary(self._ledger.controls)

    def untaught(self, guesses: Sequence[Prediction], evidence: int) -> list[Prediction]:
        """Mark the answers that the teacher would be asked about. Nothing is spent or stored."""
        with self._ledger.lock:
            least = {name: control.threshold() for name, control in self._in_use().items()}
        answers = self._without_teacher(guesses, evidence, least)
        for name in least:
            for answer in answers:
                answer[name] = _marked(answer[name], answer[name].margin >= least[name])
        return [*map(_joined, answers)]

    def taught(
        self, inputs: Sequence[Input], guesses: Sequence[Prediction], evidence: int
    ) -> list[Prediction]:
        """Ask about the unsure ones among a batch of inputs, and store what the teacher says."""
        parts, draws = self._guesses(guesses)
        keys = {place: digest(inputs[place], self._handle.tenant) for place in draws}
        with self._calls.batch() as batch:
            try:
                while wanted := self._wanted(parts, draws, batch):
                    new = (n for n in wanted if keys[n] not in batch.said)
                    questions = {keys[n]: self._question(inputs[n], guesses[n]) for n in new}
                    self._calls.ask(self._handle.store(), questions, batch)
                    for name, part in parts.items():
                        for n in (n for n in wanted if n in part.margins):
                            guess = guesses[n].of_output(name).target
                            part.wrong[n] = _disagrees(batch.said[keys[n]][name], guess)
            finally:
                self._store({key: inputs[place] for place, key in keys.items()}, batch)
        answers = self._without_teacher(guesses, evidence, parts)
        for name, part in parts.items():
            said = {n: batch.said[keys[n]][name] for n in part.wrong}
            # Where it has no answer, one that only other outputs sent to the teacher stands.
            said = {n: t for n, t in said.items() if n in part.needed or part.wrong[n] is not None}
            self._calls.warn_of_failures(name, said.values())
            labels = self._handle.store().for_output(name).labels.read()
            for place, target in said.items():
                answer = _teachers_answer(target, inputs[place], _marked(answers[place][name]))
                (answers[place][name],) = presented(labels, [answer], answer.top_labels)
        if batch.said:
            self._audit([guesses[place] for place in draws])
        return [*map(_joined, answers)]

    def _in_use(self) -> dict[str, Control]:
        return {name: each for name, each in self._ledger.controls.items() if each.is_taught}

    def _without_teacher(
        self, guesses: Sequence[Prediction], evidence: int, taught: Container[str]
    ) -> list[dict[str, Prediction]]:
        """Give each answer's parts. An output that is not taught keeps to its error by itself."""
        answers = [{n: _own(part, evidence) for n, part in _parts(g).items()} for g in guesses]
        for name, error in self.max_errors.items():
            if error and name not in taught:
                snapshot = self._handle.for_output(name).snapshot()
                sure = are_sure(snapshot, [answer[name] for answer in answers], error)
                for answer, is_sure in zip(answers, sure, strict=True):
                    answer[name] = _marked(answer[name], is_sure)
        return answers

    def _guesses(
        self, answers: Sequence[Prediction]
    ) -> tuple[dict[str, Guesses], dict[int, float]]:
        """Give each taught output's guesses, and a random number for each input that has any."""
        with self._ledger.lock:
            # A folder that cannot be written fails before anything is spent.
            self._ledger.save_if_due()
            parts = {}
            for name, control in self._in_use().items():
                each = (answer.of_output(name) for answer in answers)
                margins = {n: guess.margin for n, guess in enumerate(each) if _is_guess(guess)}
                parts[name] = Guesses.of(control, margins)
            places = sorted({place for part in parts.values() for place in part.margins})
            return parts, dict(zip(places, self.random.random(len(places)).tolist(), strict=True))

    def _wanted(
        self, parts: Mapping[str, Guesses], draws: Mapping[int, float], batch: Batch
    ) -> list[int]:
        """Give the places to ask about next. Once there are none, the ledger has the batch."""
        with (ledger := self._ledger).lock:
            if wanted := decide(ledger.controls, parts, draws):
                return wanted
            for name, control in ledger.controls.items():
                control.counts.update(batch.spent)
                for said in filter(usable, batch.said.values()):
                    control.left_out = (control.left_out + 1) * isinstance(said[name], Declined)
            if batch.said:
                ledger.save()
                self._warn()
            return []

    def _question(self, value: Input, guess: Prediction, without: int = 0) -> Question:
        """People's examples stand nearest to the input, since they outrank the teacher's own."""
        each = [guess.of_output(name).evidence for name in self.max_errors]
        by_turns = filter(None, chain(*zip_longest(*each)))
        nearest = {item.id: item.example for item in by_turns if item.id != without}
        examples = [*nearest.values()][: max(map(len, each))]
        if guess.targets:  # Evidence has only its own output's target.
            shown = examples[: self.teacher.examples_shown]
            examples = [*filter(None, (self._handle.store().find(e.id) for e in shown))]
        return Question(value, sorted(examples, key=lambda e: bool(teacher_of(e))), guess)

    def _store(self, inputs: Mapping[bytes, Input], batch: Batch) -> None:
        name = self.teacher.name
        if examples := [
            Example(inputs[key], parts.get("", Targets(parts)), meta={MODEL_LABELLED: name})
            for key, said in batch.said.items()
            if (parts := usable(said))
        ]:
            changes.add(self._handle, examples, Author(name), kind=changes.TAUGHT)

    def _audit(self, guesses: Sequence[Prediction]) -> None:
        """Try the teacher on people's examples near these inputs, to see how often it is wrong."""
        ledger = self._ledger
        with ledger.lock:
            dues = {name: (c.audits_due, {*c.audits}) for name, c in self._in_use().items()}
        questions: dict[bytes, Question] = {}
        picked: dict[str, list[Example]] = {}
        for name, (due, done) in dues.items():
            near = {
                item.id: (item.example, guess)
                for guess in (guesses if due else ())
                for item in guess.of_output(name).evidence
                if not (teacher_of(item.example) or isinstance(item.example.target, Partial))
                and str(item.id) not in done
            }
            # One call serves every output.
            numbers = sorted(near, key=lambda number: b"%d" % number not in questions)[:due]
            picked[name] = [near[number][0] for number in numbers]
            for example, guess in map(near.__getitem__, numbers):
                questions[b"%d" % example.id] = self._question(example.input, guess, example.id)
        if not questions:
            return
        with self._calls.batch() as batch:
            self._calls.ask(self._handle.store(), questions, batch)
        with ledger.lock:
            for name, control in ledger.controls.items():
                control.counts.update(batch.spent)
                for example in picked.get(name, ()):
                    if was_sent(said := batch.said[b"%d" % example.id]):
                        target = usable(said).get(name)
                        wrong = None if target is None else target != example.target
                        control.audits[str(example.id)] = wrong
            ledger.save()

    def _warn(self) -> None:
        teacher, warned = self.teacher.name, self._ledger.warned
        for name, control in self._ledger.controls.items():
            if not control.is_taught:
                warn(
                    warned,
                    f"{name} left out",
                    f"The teacher {teacher} left {name!r} out of {MOST_LEFT_OUT} replies in a row, "
                    "so nearfit answers that by itself until a reply has it.",
                )
            elif is_out_of_reach(control):
                warn(warned, f"{name} out of reach", _out_of_reach(teacher, name, control))


def _out_of_reach(teacher: str, output: str, control: Control) -> str:
    advice = "More examples or a refit may let it answer alone."
    if control.max_error:
        advice = (
            f"If the teacher is wrong that often, --max-error {control.max_error:g} cannot be "
            "met: leave it out, and nearfit aims at being as right as the teacher. If not, "
            "more examples, a refit or a higher --max-error may let it answer alone."
        )
    answers = f"answers for {output!r}" if output else "answers"
    return (
        f"So far, about {control.risk.noise:.0%} of even its surest {answers} disagree with "
        f"{teacher}, so nearfit goes on asking about every input. {advice}"
    )


def _teachers_answer(target: Target | Failure, value: Input, guess: Prediction) -> Prediction:
    if isinstance(target, NoneOfThese):
        return replace(guess.withheld(), answered_by="teacher")
    if isinstance(target, Failure):
        return guess
    return replace(
        OUTPUTS[guess.task].certain(target, value, {}),
        score=None,
        scores={},
        base=guess.base,
        evidence=guess.evidence,
        nearness=guess.nearness,
        guess=guess.label,
        rung="teacher",
        answered_by="teacher",
    )


def _disagrees(reply: Target | Failure, guess: Target | None) -> bool | None:
    if isinstance(reply, Failure):
        return True if isinstance(reply, UnknownLabel) else None
    return reply != guess


def _is_guess(answer: Prediction) -> bool:
    return answer.rung != "memory" and not answer.no_answer


def _parts(answer: Prediction) -> Mapping[str, Prediction]:
    return answer.targets or {"": answer}


def _joined(parts: Mapping[str, Prediction]) -> Prediction:
    """The whole is the teacher's if any part is, and from the memory if every part is."""
    if "" in parts:
        return parts[""]
    givers = {part.answered_by for part in parts.values()}
    giver = next(name for name in ("teacher", "nearfit", "memory") if name in givers)
    return Prediction.of_several(parts).having(answered_by=giver)


def _own(guess: Prediction, evidence: int) -> Prediction:
    if len(guess.evidence) > evidence:
        entities = tuple(replace(e, evidence=e.evidence[:evidence]) for e in guess.entities)
        guess = replace(guess, evidence=guess.evidence[:evidence], entities=entities)
    return replace(guess, answered_by="memory" if guess.rung == "memory" else "nearfit")


def _marked(answer: Prediction, sure: bool = False) -> Prediction:
    if sure or not _is_guess(answer):
        return answer
    return replace(answer, no_answer="unsure", guess=answer.label)


def is_unsure(answer: Prediction) -> bool:
    return any(part.no_answer == "unsure" for part in _parts(answer).values())


def own_answer(guess: Prediction, evidence: int) -> Prediction:
    return _joined({name: _own(part, evidence) for name, part in _parts(guess).items()})
