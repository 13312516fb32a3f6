"""Sasaki et al. 2020 again: does tuning on an input's neighbours beat the base?

Tuning takes seconds for each input, and changes only close answers. So `paper` and `full` get the
base's least sure inputs, and a random sample of the others that shows whether those stay.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

from benchmarks import common, sets
from benchmarks.jobs import Job
from benchmarks.tables import TITLES, gain, percent, table
from nearfit.api import evaluation
from nearfit.api.handle import ModelHandle
from nearfit.core import metrics
from nearfit.core.plan import Plan
from nearfit.core.records import Example, Span, target_value

METHODS = ("full", "paper", "single")
NLI = "cross-encoder/nli-MiniLM2-L6-H768"  # It has learnt entailment from SNLI and MultiNLI.


@dataclass(frozen=True)
class Trial:
    k: int
    unsure: int  # inputs that are tuned for
    others: int


TRIALS = {"conll2003": Trial(500, 200, 30), "sst2": Trial(1000, 60, 15), "rte": Trial(250, 36, 8)}


def _base(data: Path, name: str) -> ModelHandle:
    if name != "rte":
        return common.whole(data, name)
    if not (bare := common.CACHE / Path(NLI).name).exists():  # Its head has other labels.
        from transformers import AutoModel, AutoTokenizer

        for loader in (AutoTokenizer, AutoModel):
            loader.from_pretrained(NLI).save_pretrained(bare)
    return common.whole(data, name, encoder=str(bare), epochs=2)


def _least_sure_first(handle: ModelHandle, test: Sequence[Example]) -> list[int]:
    """Go by the lead of the base's first label over its second; in a text, at the closest word."""
    base, leads = handle.snapshot().base, []
    for start in range(0, len(test), 256):
        items = base.encoder.items([example.input for example in test[start : start + 256]])
        logits = np.sort(base.head.logits(base.encoder.encode(items, False), items), 1)
        parts = np.split(logits[:, -1] - logits[:, -2], np.cumsum([*map(len, items)])[:-1])
        leads += [part.min(initial=np.inf) for part in parts]
    return np.argsort(leads, kind="stable").tolist()


def _tuned(handle: ModelHandle, examples: Sequence[Example], method: str, k: int) -> list[Any]:
    """The copy is tuned in mixed precision, as in `fit`, which is three times as quick."""
    from nearfit.training.finetuning.network import Network

    copy = Network.copy

    def quick_copy(network: Network, trained: Any) -> Network:
        (copied := copy(network, trained)).use_mixed_precision()
        return copied

    with patch.object(Network, "copy", quick_copy):
        return [a.target for a in handle.predict_for(examples, Plan(method, k, evidence=0))]


def _by_paper(handle: ModelHandle, name: str, row: int, example: Example) -> Any:
    """Each answer is kept, so that a run can be resumed."""
    task, k = handle.schema.task, TRIALS[name].k
    if not (file := common.CACHE / f"paper-{handle.folder.path.name}-{k}" / f"{row}.json").exists():
        answer = target_value(task, _tuned(handle, [example], "paper", k)[0])
        file.parent.mkdir(exist_ok=True)
        file.write_text(json.dumps(answer))
    answer = json.loads(file.read_text())
    if task == "entities":
        return tuple(Span(span["start"], span["end"], span["label"]) for span in answer)
    return answer


def compared(data: Path, name: str) -> dict[str, Any]:
    handle, test, trial = _base(data, name), sets.load(data, name).test, TRIALS[name]
    single = evaluation.run(handle, test, Plan(evidence=0))
    gold, base = [e.target for e in test], [answer.base.target for answer in single.answers]
    unsure = _least_sure_first(handle, test)[: trial.unsure]
    shuffled = np.random.default_rng(0).permutation(len(test)).tolist()
    others = [row for row in shuffled if row not in unsure][: trial.others]
    rows = [*others, *unsure]
    answers = {
        "full": _tuned(handle, [test[row] for row in rows], "full", trial.k),
        "paper": [_by_paper(handle, name, row, test[row]) for row in rows],
    }
    metric = metrics.metric_name(handle.schema.task, gold)
    result: dict[str, Any] = {"inputs": len(test), "base": metrics.score(metric, gold, base)}
    for method in METHODS:
        given = single.targets
        if method in answers:
            tuned = dict(zip(rows, answers[method], strict=True))
            given = [tuned.get(row, target) for row, target in enumerate(base)]
        result[method] = metrics.changes(metric, gold, base, given) | {
            "gain": metrics.gain(metric, gold, base, given),
            "changed": [int(given[row] != base[row]) for row in unsure],
            "others_changed": sum(given[row] != base[row] for row in others),
        }
    return result | {"k": trial.k, "others": len(others)}


JOBS = [Job(compared, (name,)) for name in TRIALS]


def tables() -> dict[str, str]:
    scores, moves = [], []
    for name in TRIALS:
        if not (run := Job(compared, (name,)).result()):
            continue
        gains = (gain(*run[method]["gain"]) for method in METHODS)
        scores.append(
            [TITLES[name], f"{run['inputs']:,}", run["k"], percent([run["base"]]), *gains]
        )
        paper = run["paper"]
        quarters = (f"{part.sum()} of {len(part)}" for part in np.array_split(paper["changed"], 4))
        others = f"{paper['others_changed']} of {run['others']}"
        moves.append([TITLES[name], *quarters, others, paper["fixed"], paper["broken"]])
    quarters = "Least sure quarter", "Second", "Third", "Fourth"
    return {
        "paper": table(["Set", "Inputs", "K", "`base`", *(f"`{m}`" for m in METHODS)], scores),
        "paper changes": table(["Set", *quarters, "Random others", "Fixed", "Broken"], moves),
    }
