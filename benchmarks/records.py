"""Records and several outputs: Banking77 as tickets, and ASAP's eight prompts in one model."""

import re
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from benchmarks import sets
from benchmarks.sets import DataSet
from nearfit.core.records import Example, Field, Record, Schema, TargetColumn, Targets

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
