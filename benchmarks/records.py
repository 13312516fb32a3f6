"""Records and several outputs: Banking77 as tickets, and ASAP's eight prompts in one model."""

import re
import tempfile
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

import nearfit
from benchmarks import common, features, runtime, sets
from benchmarks.jobs import Job
from benchmarks.sets import DataSet
from benchmarks.tables import UNMEASURED, gain, table
from nearfit.api.handle import ModelHandle
from nearfit.core import metrics
from nearfit.core.records import Example, Field, Record, Schema, TargetColumn, Targets, for_output

FIELDS = {"subject": "text", "body": "text", "plan": "category", "country": "category"}
OUTPUTS = {"queue": "class", "priority": "class", "tags": "multilabel"}
SAYS_NOTHING = ("Help", "Question", "Hello", "Please help", "Problem", "Re: my account", "Urgent")
PLANS = {"free": 0.6, "pro": 0.3, "enterprise": 0.1}
COUNTRIES = ("GB", "US", "DE", "FR", "ES", "IT", "PL", "NL", "SE", "IE", "PT", "RO")
PRIORITIES = ("low", "normal", "high", "urgent")  # A better plan adds a step, as does trouble.
TROUBLE = re.compile("lost|stolen|compromised|not_recognised|declined|failed|blocked|swallowed")
TAGS = ("card", "transfer", "top_up", "cash", "payment", "charge", "pending", "verify", "exchange")
PROMPTS = "12345678"


def _schema(fields: dict[str, str], task: str, outputs: dict[str, str] | None = None) -> Schema:
    return Schema(
        "record",
        task,
        tuple(fields),
        fields=tuple(Field(*pair) for pair in fields.items()),
        targets=tuple(TargetColumn(*pair) for pair in (outputs or {}).items()),
    )


def _ticket(example: Example, random: np.random.Generator) -> Example:
    """Half of the subjects are empty or say nothing. The others have the body's longest words."""
    words, intent = re.findall(r"[\w']+", example.input), example.target
    longest = sorted(words, key=len)[-3:]
    telling = " ".join(word for word in words if word in longest)
    fields = {
        "subject": random.choice(["", random.choice(SAYS_NOTHING), telling, telling]),
        "body": example.input,
        "plan": random.choice([*PLANS], p=[*PLANS.values()]),
        "country": random.choice(COUNTRIES),
    }
    targets = {
        "queue": intent,
        "priority": PRIORITIES[[*PLANS].index(fields["plan"]) + bool(TROUBLE.search(intent))],
        "tags": tuple(sorted(tag for tag in TAGS if tag in intent)),
    }
    return Example(Record((k, str(v)) for k, v in fields.items() if v), Targets(targets))


@cache
def tickets(data: Path) -> DataSet:
    found, random = sets.load(data, "banking77"), np.random.default_rng(0)
    train, test = ([_ticket(e, random) for e in part] for part in (found.train, found.test))
    return DataSet(_schema(FIELDS, "several", OUTPUTS), train, test)


def _essays(data: Path) -> DataSet:
    train, test = (
        [
            replace(example, input=Record({"essay": example.input, "essay_set": prompt}))
            for prompt in PROMPTS
            for example in getattr(sets.load(data, f"asap{prompt}"), part)
        ]
        for part in ("train", "test")
    )
    return DataSet(_schema({"essay": "text", "essay_set": "category"}, "score"), train, test)


def _fit(schema: Schema, examples: list[Example]) -> ModelHandle:
    return common.fit(schema, examples, frozen=True, encoder=common.ENCODER)


def _only(output: str, examples: list[Example]) -> list[Example]:
    return [*for_output(output, examples).values()]


def _right(handle: ModelHandle, test: list[Example]) -> Any:
    answers = common.targets(handle, test)
    return np.array([answer == e.target for answer, e in zip(answers, test, strict=True)], float)


def _bytes(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


def routed(data: Path) -> dict[str, Any]:
    found, bodies = tickets(data), sets.load(data, "banking77")
    three = _fit(found.schema, found.train)
    one = _fit(_schema(FIELDS, "class"), _only("queue", found.train))
    right = {x: _right(three.for_output(x), _only(x, found.test)) for x in OUTPUTS}
    with features.cached():
        of_body = _right(_fit(bodies.schema, bodies.train), bodies.test)
    leads = right["queue"] - of_body
    margin = 1.96 * leads.std(ddof=1) / len(leads) ** 0.5
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, name) for name in ("three", "one")]
        for handle, path in zip((three, one), paths, strict=True):
            nearfit.Model(handle).save(path)
        asked = [dict(example.input) for example in found.test[::7]]
        seconds = runtime.each_alone(asked, *(nearfit.load(x).predict for x in paths)).mean(1)
        sizes = [*map(_bytes, paths)]
    return {name: values.mean() for name, values in right.items()} | {
        "body": of_body.mean(),
        "interval": [leads.mean() - margin, leads.mean() + margin],
        "time": seconds[0] / seconds[1],
        "size": sizes[0] / sizes[1],
    }


def essays(data: Path) -> dict[str, Any]:
    """Answers are rounded, and kept to the range of the prompt's training scores."""
    found, kappas = _essays(data), {"one": [], "scaled": [], "eight": []}
    prompts = {prompt: sets.load(data, f"asap{prompt}") for prompt in PROMPTS}
    scores = {x: np.array([e.target for e in own.train]) for x, own in prompts.items()}
    scales = {prompt: (own.mean(), own.std()) for prompt, own in scores.items()}

    def standardised(example: Example) -> Example:
        mean, spread = scales[example.input["essay_set"]]
        return replace(example, target=float((example.target - mean) / spread))

    with features.cached():
        one = _fit(found.schema, found.train)
        scaled = _fit(found.schema, [*map(standardised, found.train)])
        for prompt, own in prompts.items():
            records = [e for e in found.test if e.input["essay_set"] == prompt]
            mean, spread = scales[prompt]
            answers = {
                "one": common.targets(one, records),
                "scaled": mean + spread * np.array(common.targets(scaled, records)),
                "eight": common.targets(_fit(own.schema, own.train), own.test),
            }
            for name, values in answers.items():
                values = np.round(values).clip(scores[prompt].min(), scores[prompt].max())
                gold = [example.target for example in own.test]
                kappas[name].append(metrics.score("qwk", gold, values.tolist()))
    return kappas


JOBS = [Job(routed), Job(essays)]


def tables() -> dict[str, str]:
    if not ((run := Job(routed).result()) and (kappas := Job(essays).result())):
        return {"records": UNMEASURED}
    lead = gain(run["queue"] - run["body"], run["interval"])
    one, scaled, eight = (f"{np.mean(kappas[name]):.3f}" for name in ("one", "scaled", "eight"))
    rows = [
        ["The queue", f"{run['queue']:.1%}; over a model of the body alone, {lead} points"],
        ["The priority", f"{run['priority']:.1%}"],
        ["The tags, all right", f"{run['tags']:.1%}"],
        ["Three outputs over one: time for an answer", f"{run['time']:.2f}×"],
        ["Three outputs over one: size of the folder", f"{run['size']:.2f}×"],
        ["ASAP, mean QWK: a model for each prompt", eight],
        ["One model, with `essay_set` as a field", one],
        ["The same, with each prompt's scores standardised first", scaled],
    ]
    return {"records": table(["", "Result"], rows)}
