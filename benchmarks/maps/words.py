"""Word translation: every method on one dictionary, with its gain over a baseline."""

from collections import defaultdict
from typing import Any

import numpy as np

from benchmarks.maps import data, report
from nearfit import Map

SEEDS = (0, 1, 2)
RECIPE = {"method": "whitened", "retrieval": "csls"}
CCA = {"method": "cca", "retrieval": "csls"}
# The first row of each table is its baseline.
TABLES: dict[str, dict[str, dict[str, Any]]] = {
    "paper": {
        "`ridge`": {"method": "ridge"},
        "`margin`": {"method": "margin"},
        "`margin`, `meaning`": {"method": "margin", "extras": ["meaning"]},
        "`margin`, 5 chimeras": {"method": "margin", "chimeras": 5},
        "`intruder`": {"method": "intruder"},
        "`intruder`, `meaning`": {"method": "intruder", "extras": ["meaning"]},
    },
    "closed": {
        f"`{method}`": {"method": method}
        for method in ("ridge", "orthogonal", "reverse", "whitened", "bilinear", "cca")
    },
    "extras": {
        "`cca`, `csls`": CCA,
        "`cca`, `softmax`": {**CCA, "retrieval": "softmax"},
        **{
            f"`cca`, `csls`, `{extra}`": {**CCA, "extras": [extra]}
            for extra in ("self-learning", "local", "spelling")
        },
    },
    "auto": {
        "VecMap's recipe": RECIPE,
        "`auto`": {},
        "`auto` without `spelling`": {"extras": ["self-learning", "local"]},
    },
}


def right_answers(fitted: Map, test: list[tuple[str, str]], labels: set[str]) -> np.ndarray:
    """For each covered test word, whether its top answer is listed."""
    listed = defaultdict(set)
    for word, translation in test:
        if translation in labels:
            listed[word].add(translation)
    answers = fitted.apply(list(listed), k=1)
    return np.array([answer.label in listed[answer.input] for answer in answers if answer.label])


def main() -> None:
    parser = data.parser(__doc__)
    parser.add_argument("dictionary", choices=["en-de/paper", "en-de/muse", "en-it/paper"])
    parser.add_argument("table", choices=TABLES)
    arguments = parser.parse_args()
    languages = arguments.dictionary.split("/")[0].split("-")
    source, target = (data.word_vectors(arguments.data, language) for language in languages)
    train, test = (
        data.dictionary(arguments.data, arguments.dictionary, part) for part in ("train", "test")
    )

    report.header("Method", "P@1", "Gain", "P@5", "P@10", "Hub share", "Pollution")
    baseline, notes = None, []
    for title, options in TABLES[arguments.table].items():
        results, right = [], []
        for seed in SEEDS if options.get("method") in ("margin", "intruder") else SEEDS[:1]:
            fitted = Map.fit(source, target, train, seed=seed, **options)
            results.append(fitted.evaluate(test))
            right.append(right_answers(fitted, test, set(target[0])))
        gain = "" if baseline is None else report.gain(np.mean(right, axis=0), baseline)
        baseline = np.mean(right, axis=0) if baseline is None else baseline
        report.row(
            title,
            report.percent([result.precision[1] for result in results]),
            gain,
            *(report.percent([np.mean([r.precision[k] for r in results])]) for k in (5, 10)),
            report.percent([np.mean([result.hub_share for result in results])]),
            report.percent([np.mean([result.pollution for result in results])]),
        )
        if "method" not in options or "extras" in options:
            notes.append(f"{title}: {report.chosen(fitted)}")
    print(
        f"\n{results[0].inputs:,} test words, coverage {results[0].coverage:.1%}", *notes, sep="\n"
    )


if __name__ == "__main__":
    main()
