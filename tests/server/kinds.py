"""A small model of each kind and a small map, each fitted once for all tests."""

import base64
import io
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import nearfit
from tests import samples

MARKUP = "<img src=x onerror=document.title=1><b>&amp;"
TRIP = "Peter flew to Oslo today"


def data_url(image):
    buffer = io.BytesIO()
    image.save(buffer, "PNG")
    return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()


@dataclass
class Kind:
    inputs: Any
    targets: Any
    task: str
    query: Any  # an input that is not stored, as JSON
    fields: dict[str, Any]  # the same, as an example's fields
    correction: dict[str, Any]  # an answer that the model does not give


def _kinds():
    texts, labels = samples.weather()
    sets = [[x, "coast"] if "sea" in t else [x] for t, x in zip(texts, labels, strict=True)]
    vectors, groups = samples.clusters()
    text, vector = "heavy rain is falling outside", samples.clusters(1, seed=1)[0][0].tolist()
    shapes, disc = ["disc", "square"] * 3, data_url(samples.shape("disc", 90))
    pictures = [samples.shape(name, seed) for seed, name in enumerate(shapes)]
    pairs, pair = [("the forecast", t) for t in texts], {"text": "the forecast", "text_pair": text}
    spans = {"entities": samples.marked(TRIP, LOC="Peter")}
    return {
        "class": Kind(texts, labels, "class", text, {"text": text}, {"label": "snow"}),
        "multilabel": Kind(texts, sets, "multilabel", text, {"text": text}, {"labels": ["sun"]}),
        "entities": Kind(*samples.trips(), "entities", TRIP, {"text": TRIP}, spans),
        "pair": Kind(pairs, labels, "class", list(pair.values()), pair, {"label": "sun"}),
        "score": Kind(vectors, groups.tolist(), "score", vector, {"vector": vector}, {"value": 2}),
        "image": Kind(pictures, shapes, "class", disc, {"image": disc}, {"label": "ring"}),
    }


KINDS = _kinds()
_fitted: dict[str, Path] = {}


def small_map():
    """Sources s0 to s199 are turned, noisy copies of targets t0 to t199. Half are paired."""
    random = np.random.default_rng(0)
    target = random.normal(size=(200, 12))
    source = target @ random.normal(size=(12, 12)) + 0.3 * random.normal(size=target.shape)
    sources, targets = ([f"{side}{n}" for n in range(200)] for side in "st")
    targets[150] = MARKUP
    pairs = list(zip(sources, targets, strict=True))
    return (sources, source), (targets, target), pairs


def tickets():
    """Give rows with four fields and three outputs. Every fourth has no `hours`."""
    for n, (text, sky) in enumerate(zip(*samples.weather(), strict=True)):
        record = {
            "subject": "a report" * (n % 2),
            "body": text,
            "plan": ("free", "paid")[n % 3 > 0],
        }
        answers = {"sky": sky, "tags": ["coast"] if "sea" in text else [record["plan"]]}
        hours = {"hours": 1.5 + (sky == "rain") * 6} if n % 4 else {}
        yield record | {"amount": n * 1.25} | answers | hours


AS_TICKETS = {
    "fields": ["subject:text", "body:text", "plan:category", "amount:number"],
    "targets": ["sky:class", "tags:multilabel", "hours:score"],
}


def fitted(name, encoder, folders):
    if name not in _fitted:
        path = folders.mktemp(name) / "model"
        if name == "map":
            source, target, pairs = small_map()
            nearfit.Map.fit(source, target, pairs[:100], method="ridge").save(path)
        elif name == "tickets":
            nearfit.fit([*tickets()], **AS_TICKETS, encoder=encoder).save(path)
        else:
            kind = KINDS[name]
            how = {} if name in ("score", "image") else {"encoder": encoder}
            nearfit.fit(kind.inputs, kind.targets, task=kind.task, frozen=True, **how).save(path)
        _fitted[name] = path
    return _fitted[name]
