"""What an answer costs beside ONNX Runtime merely encoding, and beside other quick classifiers."""

import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import nearfit
from benchmarks import common, features, laws, rivals, sets
from benchmarks.common import timed
from benchmarks.jobs import Job
from benchmarks.memory import peak
from benchmarks.tables import TITLES, UNMEASURED, gain, percent, table
from nearfit.api import changes
from nearfit.core import metrics
from nearfit.core.plan import Plan

EXPORTED = "Xenova/all-MiniLM-L6-v2"  # the default encoder, as an ONNX file in float32
BATCH, ALONE, TURN, ROUNDS = 32, 600, 20, 3
SAMPLE = 2000  # texts, from which the time to encode a training set is scaled up
WITH_FAST = ("banking77", "clinc150", "trec", "sst2")
ADDED = ("banking77", "wnut17")


class Encoding:
    """Tokenize, run the graph and take the mean, all with ONNX Runtime's defaults."""

    def __init__(self) -> None:
        import onnxruntime
        from huggingface_hub import hf_hub_download
        from tokenizers import Tokenizer

        self.session = onnxruntime.InferenceSession(hf_hub_download(EXPORTED, "onnx/model.onnx"))
        self.tokenizer = Tokenizer.from_file(hf_hub_download(EXPORTED, "tokenizer.json"))
        self.tokenizer.enable_padding()

    def __call__(self, texts: Sequence[str]) -> Any:
        tokens = self.tokenizer.encode_batch(texts)
        names = {
            "input_ids": "ids",
            "attention_mask": "attention_mask",
            "token_type_ids": "type_ids",
        }
        given = {
            name: np.array([getattr(encoding, key) for encoding in tokens])
            for name, key in names.items()
        }
        mask = given["attention_mask"][..., None].astype(np.float32)
        return (self.session.run(None, given)[0] * mask).sum(1) / mask.sum(1)

    def in_batches(self, texts: Sequence[str], by_length: bool = False) -> list[Any]:
        texts = sorted(texts, key=len) if by_length else texts
        return [self(texts[start : start + BATCH]) for start in range(0, len(texts), BATCH)]


def each_alone(inputs: Sequence[Any], *works: Callable[[list[Any]], Any]) -> Any:
    """Give the seconds that each work takes for each input: [W, N]. They take turns."""
    seconds = np.zeros((len(works), len(inputs)))
    for start in range(0, len(inputs), TURN):
        for row, work in zip(seconds, works, strict=True):
            # The threads of the work before this one still spin for a moment.
            for value in inputs[start - 8 : start or None]:
                work([value])
            for number, value in enumerate(inputs[start : start + TURN], start):
                row[number] = timed(partial(work, [value]))[1]
    return seconds[:, TURN:]


def in_bulk(inputs: Sequence[Any], *works: Callable[[Any], Any]) -> list[float]:
    """Give each work's median seconds for an input."""
    seconds = [[timed(partial(work, inputs))[1] for work in works] for _ in range(ROUNDS)]
    return (np.median(seconds, 0) / len(inputs)).tolist()


def _asked(data: Path, name: str) -> list[str]:
    return rivals.texts(sets.shuffled(sets.load(data, name).test, 0))


def answering(data: Path) -> dict[str, Any]:
    model, encode = nearfit.load(common.grown_model(data, "banking77")), Encoding()
    texts, fast = _asked(data, "banking77")[:SAMPLE], partial(model.predict, method="fast")
    plain, single, quick = each_alone(texts[:ALONE], encode, model.predict, fast)
    sorted_first = partial(encode.in_batches, by_length=True)
    given, ordered, *ours = in_bulk(texts, encode.in_batches, sorted_first, model.predict, fast)
    rows = [
        ["`single`, one input", single.mean(), plain.mean()],
        ["`fast`, the median input alone", np.median(quick), np.median(plain)],
    ]
    for method, seconds in zip(("single", "fast"), ours, strict=True):
        rows.append([f"`{method}` in bulk, against batches of {BATCH}", seconds, given])
        rows.append([f"`{method}` in bulk, against batches sorted by length", seconds, ordered])
    return {"rows": rows}


def many_labels(data: Path) -> dict[str, Any]:
    """Both models have 10,000 examples, and are asked the same texts."""
    with features.cached():
        few, many = (
            nearfit.Model(laws.fitted(data_set, laws.drawn(data_set.train, 10_000, 0)))
            for data_set in (sets.load(data, "banking77"), sets.load(data, "esco"))
        )
    texts = [text for name in ("banking77", "esco") for text in _asked(data, name)[: ALONE // 2]]
    with_few, with_many = each_alone(texts, few.predict, many.predict)
    return {"ratio": with_many.mean() / with_few.mean()}


def _peak_in_tagging(path: Path, texts: list[str]) -> float:
    nearfit.load(path).predict(texts)
    return peak()


def tagging(data: Path) -> dict[str, Any]:
    path, texts = common.grown_model(data, "conll2003"), _asked(data, "conll2003")[:ALONE]
    plain, single = each_alone(texts, Encoding(), nearfit.load(path).predict)
    rows = [["`single`, one CoNLL-2003 sentence", single.mean(), plain.mean()]]
    return {"rows": rows, "peak": common.in_a_process(_peak_in_tagging, path, texts)}


def _added(path: Path, examples: Sequence[Any]) -> dict[str, float]:
    (handle := common.opened(path)).predict([examples[0].input], Plan())
    return {"seconds": timed(lambda: changes.add(handle, examples))[1], "peak": peak()}


def adding(data: Path, name: str) -> dict[str, Any]:
    """A frozen base costs as much to add to as another."""
    data_set, encode = sets.load(data, name), Encoding()
    first, rest = common.tenth(data_set.train)
    with tempfile.TemporaryDirectory() as folder:
        nearfit.Model(common.fit(data_set.schema, first, frozen=True)).save(folder)
        cost = common.in_a_process(_added, Path(folder), rest)
    some = rivals.texts(rest[:SAMPLE])
    seconds = timed(lambda: encode.in_batches(some, by_length=True))[1]
    return cost | {"examples": len(rest), "encoding": seconds * len(rest) / len(some)}


def from_the_words(data: Path, name: str) -> dict[str, Any]:
    model, test = nearfit.load(common.grown_model(data, name)), sets.load(data, name).test
    single, fast = (model.predict(rivals.texts(test), method=m) for m in ("single", "fast"))
    gold, given = rivals.labels(test), [[a.label for a in answers] for answers in (single, fast)]
    return {
        "share": np.mean([answer.rung == "words" for answer in fast]),
        "single": metrics.score("accuracy", gold, given[0]),
        "gain": metrics.gain("accuracy", gold, *given),
    }


def _fastembed(train: list[Any]) -> Callable[[list[str]], Any]:
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    TextEmbedding.add_custom_model(EXPORTED, PoolingType.MEAN, True, ModelSource(hf=EXPORTED), 384)
    encoder, head = TextEmbedding(EXPORTED), make_pipeline(StandardScaler(), LogisticRegression())
    # Its file would pad every text to 128 tokens, and its usual batch of 256 pads more than this.
    encoder.model.tokenizer.enable_padding()

    def vectors(texts: list[str]) -> Any:
        return np.array(list(encoder.embed(texts, batch_size=BATCH)))

    head.fit(vectors(rivals.texts(train)), rivals.labels(train))
    return lambda texts: head.predict(vectors(texts)).tolist()


def peers(data: Path) -> dict[str, Any]:
    """The peers, and nearfit on model2vec's table, are fitted on all the examples."""
    data_set = sets.load(data, "banking77")
    grown, static = (
        nearfit.load(common.grown_model(data, "banking77")),
        rivals.Model2vec(data_set.schema),
    )
    static.learn(data_set.train, data_set.train)
    with tempfile.TemporaryDirectory() as folder:
        static.static.save_pretrained(folder)
        on_table = nearfit.Model(common.fit(data_set.schema, data_set.train, encoder=folder))

    def labels(model: nearfit.Model, method: str) -> Callable[[list[str]], Any]:
        return lambda texts: [a.label for a in model.predict(texts, method=method, evidence=0)]

    systems = {
        "nearfit, single": labels(grown, "single"),
        "nearfit, fast": labels(grown, "fast"),
        "nearfit on model2vec's table": labels(on_table, "single"),
        "fastembed and logistic regression": _fastembed(data_set.train),
        "model2vec's classifier": lambda texts: static.model.predict(texts).tolist(),
    }
    test = sets.shuffled(data_set.test, 0)
    texts, gold = rivals.texts(test), rivals.labels(test)
    paces = zip(systems.items(), in_bulk(texts, *systems.values()), strict=True)
    return {
        "points": {
            name: [1 / seconds, metrics.score("accuracy", gold, work(texts))]
            for (name, work), seconds in paces
        }
    }


JOBS = [
    *(Job(adding, (name,)) for name in ADDED),
    *(Job(from_the_words, (name,)) for name in WITH_FAST),
    *map(Job, (answering, tagging, many_labels, peers)),
]


def tables() -> dict[str, str]:
    times = [
        [what, f"{1000 * ours:.2f}", f"{1000 * theirs:.2f}", f"{ours / theirs:.2f}"]
        for work in (answering, tagging)
        for what, ours, theirs in Job(work).result().get("rows", ())
    ]
    added = [
        [
            TITLES[name],
            f"{run['examples']:,}",
            *(f"{run[key]:.0f}" for key in ("seconds", "encoding")),
            f"{run['seconds'] / run['encoding']:.1f}",
            f"{run['peak']:.2f}",
        ]
        for name in ADDED
        if (run := Job(adding, (name,)).result())
    ]
    memory = Job(tagging).result().get("peak")
    shares = [
        [TITLES[name], f"{run['share']:.0%}", percent([run["single"]]), gain(*run["gain"])]
        for name in WITH_FAST
        if (run := Job(from_the_words, (name,)).result())
    ]
    points = Job(peers).result().get("points", {})
    rates = [[name, percent([score]), f"{rate:,.0f}"] for name, (rate, score) in points.items()]
    return {
        "runtime": table(["", "ms an input", "ONNX Runtime, ms", "Ratio"], times),
        "adding": table(["Set", "Added", "Seconds", "ONNX Runtime, s", "Ratio", "Peak, GB"], added),
        "tagging": f"Tagging with all of CoNLL-2003 stored peaks at {memory:.2f} GB."
        if memory
        else UNMEASURED,
        "many labels": f"With 3,008 labels, one input takes {ratio:.2f} times as long as with 77."
        if (ratio := Job(many_labels).result().get("ratio"))
        else UNMEASURED,
        "fast": table(["Set", "From the words", "`single`", "`fast` − `single`"], shares),
        "peers": table(["", "Accuracy", "Inputs a second"], rates),
    }
