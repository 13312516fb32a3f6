"""What a user could have instead, on all the examples: a retrain, or another library."""

from pathlib import Path
from typing import Any

from benchmarks import common, rivals, sets
from benchmarks.jobs import Job
from benchmarks.tables import TITLES
from nearfit.core import metrics

CLASSES, ENTITIES = ("banking77", "clinc150", "trec", "sst2"), ("conll2003", "wnut17")
CLASSIFIERS = {
    "logistic": "Logistic regression on the embeddings",
    "adaptive": "adaptive-classifier 0.3.1",
    "model2vec": "model2vec 0.13.0",
    "setfit": "SetFit 1.2.0",
}


def retrained(data: Path, name: str) -> dict[str, Any]:
    return common.scores(common.whole(data, name), sets.load(data, name).test, "base")["base"]


def rival(data: Path, name: str, system: str) -> dict[str, Any]:
    """The one that learns as examples come gets them in ten lots."""
    found = sets.load(data, name)
    train, gold = sets.shuffled(found.train, 0), rivals.labels(found.test)
    learner, lots = rivals.LEARNERS[system](found.schema), 10 if system == "adaptive" else 1
    for lot in range(lots):
        end = len(train) * (lot + 1) // lots
        learner.learn(train[len(train) * lot // lots : end], train[:end])
    metric = metrics.metric_name(found.schema.task, gold)
    return {"score": metrics.score(metric, gold, learner.answers(found.test))}


JOBS = [
    *(Job(retrained, (name,)) for name in TITLES),
    *(Job(rival, (name, system)) for name in CLASSES for system in CLASSIFIERS),
    *(Job(rival, (name, "transformers")) for name in ENTITIES),
]


def tables() -> dict[str, str]:
    return {}  # They are in those of `accuracy`.
