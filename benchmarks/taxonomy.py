"""Coding job titles against ESCO's 3,008 occupations, and what 100,000 labels cost."""

import itertools
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

import nearfit
from benchmarks import common, features, rivals, runtime, sets
from benchmarks.common import timed
from benchmarks.jobs import Job
from benchmarks.memory import peak
from benchmarks.tables import percent, table
from nearfit.api import bases, evaluation
from nearfit.api.handle import ModelHandle
from nearfit.core.arrays import normalize
from nearfit.core.records import Concept, Example, Schema, Taxonomy
from nearfit.formats.readers import read_taxonomy

SIZES = {0: "The taxonomy alone", 1500: "With 1,500 examples", "all": "With all 15,463"}
PEERS = {"omikuji": "Omikuji", "fasttext": "fastText", "search": "Embedding search"}
SCHEMA, COUNTS = Schema("text", "class"), (77, 10_000, 100_000)


def esco(data: Path, size: int | str) -> tuple[Taxonomy, list[Example], list[Example]]:
    train, test = (sets.read(data / "esco" / f"{part}.csv")[1] for part in ("train", "test"))
    train = sets.shuffled(train, 99)
    train, test = (train[3000:], train[:3000]) if sets.DEV else (train, test)
    return read_taxonomy(data / "esco/labels.csv"), train[: None if size == "all" else size], test


def scored(handle: ModelHandle, test: Sequence[Example]) -> dict[str, Any]:
    row = evaluation.evaluate(handle, test, ["single"], None)["methods"]["single"]
    return {name: row.get(name) for name in ("score", "top_5", "calibration_error", "unseen")}


def coded(data: Path, size: int | str) -> dict[str, Any]:
    taxonomy, train, test = esco(data, size)
    with features.cached():
        return scored(bases.fit(SCHEMA, train, {}, bases.Training(frozen=True), taxonomy), test)


def fine_tuned(data: Path) -> dict[str, Any]:
    taxonomy, train, test = esco(data, "all")
    return scored(bases.fit(SCHEMA, train, {}, bases.Training(), taxonomy), test)


def _words(text: object) -> list[str]:
    return re.findall(r"\w+", str(text).lower())


def _omikuji(train: Sequence[Example], texts: Sequence[str], folder: Path) -> list[str]:
    """On TF-IDF of words and pairs of words, as Annif's backend has it."""
    import omikuji
    from sklearn.feature_extraction.text import TfidfVectorizer

    vectorizer = TfidfVectorizer(ngram_range=(1, 2))
    labels, numbers = np.unique(rivals.labels(train), return_inverse=True)
    rows = vectorizer.fit_transform(rivals.texts(train))
    lines = [f"{len(train)} {rows.shape[1]} {len(labels)}"]
    for number, row in zip(numbers, rows, strict=True):
        lines.append(" ".join([str(number), *map("{}:{}".format, row.indices, row.data)]))
    (folder / "train").write_text("\n".join(lines))
    model = omikuji.Model.train_on_data(str(folder / "train"))
    asked = (list(zip(row.indices, row.data, strict=True)) for row in vectorizer.transform(texts))
    return [labels[model.predict(row, top_k=1)[0][0]] for row in asked]


def _fasttext(train: Sequence[Example], texts: Sequence[str], folder: Path) -> list[str]:
    """With the settings that its tutorial ends on, and character n-grams."""
    import fasttext

    lines = (" ".join([f"__label__{e.target}", *_words(e.input)]) for e in train)
    (folder / "train").write_text("\n".join(lines), "utf-8")
    how = {"lr": 1.0, "epoch": 25, "wordNgrams": 2, "minn": 3, "maxn": 5, "dim": 50, "thread": 2}
    model = fasttext.train_supervised(str(folder / "train"), bucket=200_000, verbose=0, **how)
    answers = model.predict([" ".join(_words(text)) for text in texts])[0]
    return [labels[0].removeprefix("__label__") for labels in answers]


def _search(train: Sequence[Example], texts: Sequence[str], folder: Path) -> list[str]:
    """The label of the nearest text, by the same encoder."""
    handle = common.fit(SCHEMA, train[:2], frozen=True)
    encoder = handle.shared_snapshot().base.encoder
    with features.cached():
        stored, asked = (
            normalize(encoder.encode(encoder.items(part))["last"])
            for part in (rivals.texts(train), texts)
        )
    nearest = np.concatenate([(part @ stored.T).argmax(1) for part in np.array_split(asked, 16)])
    return [str(train[number].target) for number in nearest]


def peer(data: Path, name: str) -> dict[str, Any]:
    """It gets all the examples, and every name and synonym as one more."""
    taxonomy, train, test = esco(data, "all")
    named = [Example(text, x) for x, c in taxonomy.items() for text in (c.name, *c.synonyms)]
    work = {"omikuji": _omikuji, "fasttext": _fasttext, "search": _search}[name]
    with tempfile.TemporaryDirectory() as folder:
        answers = work(sets.shuffled(train + named, 0), rivals.texts(test), Path(folder))
    return {"score": float(np.mean(np.array(answers) == rivals.labels(test)))}


def _made_up(data: Path, count: int) -> Taxonomy:
    """Each of ESCO's names, joined with each of Banking77's intents in turn."""
    jobs, intents = read_taxonomy(data / "esco/labels.csv"), sets.load(data, "banking77").names
    pairs = itertools.islice(itertools.product(intents, jobs.values()), count)
    names = (f"{job.name}, {intent.replace('_', ' ')}" for intent, job in pairs)
    return {f"L{number}": Concept(name) for number, name in enumerate(names)}


def _fit_and_save(taxonomy: Taxonomy, path: Path) -> tuple[float, float]:
    how = bases.Training(frozen=True)
    handle, seconds = timed(lambda: bases.fit(SCHEMA, [], {}, how, taxonomy))
    nearfit.Model(handle).save(path)
    return seconds, peak()


def many_labels(data: Path) -> dict[str, Any]:
    texts, rows = rivals.texts(esco(data, 0)[2][:300]), []
    with tempfile.TemporaryDirectory() as folder:
        models = []
        for count in COUNTS:
            taxonomy, path = _made_up(data, count), Path(folder, str(count))
            seconds, gigabytes = common.in_a_process(_fit_and_save, taxonomy, path)
            names = [concept.name for concept in taxonomy.values()]
            some = names[:: len(names) // runtime.SAMPLE + 1]
            encode = runtime.Encoding()
            encoding = timed(lambda: encode.in_batches(some, by_length=True))[1]  # noqa: B023
            rows.append(
                {"fit": seconds, "encoding": encoding * count / len(some), "peak": gigabytes}
            )
            models.append(nearfit.load(path))
        answers = runtime.each_alone(texts, *(model.predict for model in models)).mean(1)
        for row, model, answer in zip(rows, models, answers, strict=True):
            changes = {
                "example": lambda n, m=model: (m.add([texts[n]], [f"L{n}"]), m.predict(texts[-n])),
                "label": lambda n, m=model: (m.add_label(f"new {n}"), m.predict(texts[-n])),
            }
            row["answer"] = answer
            for name, change in changes.items():
                row[name] = np.median([timed(lambda: change(n))[1] for n in range(1, 6)])  # noqa: B023
    return {"rows": rows}


JOBS = [
    *(Job(coded, (size,)) for size in SIZES),
    *(Job(peer, (name,)) for name in PEERS),
    Job(many_labels),
    Job(fine_tuned),
]


def tables() -> dict[str, str]:
    runs = {title: Job(coded, (size,)).result() for size, title in SIZES.items()}
    runs["With all, fine-tuned"] = Job(fine_tuned).result()
    accuracy = [
        [
            title,
            *(percent([run[key]]) for key in ("score", "top_5")),
            f"{run['calibration_error']:.2f}",
            *(percent([run["unseen"][key]]) for key in ("score", "pollution")),
        ]
        for title, run in runs.items()
        if run
    ]
    for name, title in PEERS.items():
        score = percent([Job(peer, (name,)).result().get("score")])
        accuracy.append([f"{title}, with all", score, "", "", "", ""])
    costs = [
        [
            f"{count:,}",
            *(f"{row[key]:.1f}" for key in ("fit", "encoding", "peak")),
            *(f"{1000 * row[key]:.1f}" for key in ("answer", "example", "label")),
        ]
        for count, row in zip(COUNTS, Job(many_labels).result().get("rows", ()), strict=False)
    ]
    titles = ["", "Accuracy", "In the first five", "Calibration error", "No example", "Pollution"]
    of_costs = ["Labels", "`fit`, s", "Encoding, s", "Peak, GB", "An answer, ms"]
    of_costs += ["Adding an example, ms", "Adding a label, ms"]
    return {"taxonomy": table(titles, accuracy), "taxonomy size": table(of_costs, costs)}
