"""What else a user with growing data might pick, each behind one interface.

A learner is told the new examples and all so far, and takes what it needs. One that reuses an
earlier fit gives the seconds which that took.
"""

import os
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import common
from nearfit.records import Example, Schema, Span, labels_of

sys.path.append(os.environ.get("BENCH_RIVALS", str(Path(sys.prefix, "rivals"))))

SETFIT_STEPS, SETFIT_EXAMPLES = 1000, 5000
ADAPTIVE_AT_ONCE = 10_000


def texts(examples: Sequence[Example]) -> list[Any]:
    return [example.input for example in examples]


def labels(examples: Sequence[Example]) -> list[Any]:
    return [example.target for example in examples]


class Retrain:
    """nearfit's own base model, fitted afresh."""

    def __init__(self, schema: Schema) -> None:
        self.schema = schema

    def learn(self, new: Sequence[Example], whole: Sequence[Example]) -> float | None:
        self.live, seconds = common.fit_once(self.schema, whole)
        return seconds

    def answers(self, test: Sequence[Example]) -> dict[str, list[Any]]:
        return {"retrain": common.targets(self.live, test, "base")}


class Nearfit(Retrain):
    def learn(self, new: Sequence[Example], whole: Sequence[Example]) -> float | None:
        if len(new) == len(whole):
            return super().learn(new, whole)
        self.live.add(new)
        return None

    def answers(self, test: Sequence[Example]) -> dict[str, list[Any]]:
        methods = {"nearfit": "single", "vote": "vote"}
        return {name: common.targets(self.live, test, method) for name, method in methods.items()}


class Frozen(Retrain):
    def learn(self, new: Sequence[Example], whole: Sequence[Example]) -> None:
        if len(new) == len(whole):
            self.live = common.fit(self.schema, whole, frozen=True)
        else:
            self.live.add(new)

    def answers(self, test: Sequence[Example]) -> dict[str, list[Any]]:
        return {"frozen": common.targets(self.live, test)}


class Logistic:
    """On frozen embeddings, standardised: the default penalty is too strong for unit vectors."""

    def __init__(self, schema: Schema) -> None:
        from sentence_transformers import SentenceTransformer

        self.encoder, self.vectors = SentenceTransformer(common.ENCODER), []

    def learn(self, new: Sequence[Example], whole: Sequence[Example]) -> None:
        from sklearn.linear_model import LogisticRegression
        from sklearn.pipeline import make_pipeline
        from sklearn.preprocessing import StandardScaler

        self.vectors += list(self.encoder.encode(texts(new)))
        self.head = make_pipeline(StandardScaler(), LogisticRegression())
        self.head.fit(np.array(self.vectors), labels(whole))

    def answers(self, test: Sequence[Example]) -> dict[str, list[Any]]:
        return {"logistic": self.head.predict(self.encoder.encode(texts(test))).tolist()}


class Adaptive:
    def __init__(self, schema: Schema) -> None:
        from adaptive_classifier import AdaptiveClassifier

        self.model = AdaptiveClassifier(common.ENCODER, use_onnx=False)

    def learn(self, new: Sequence[Example], whole: Sequence[Example]) -> None:
        for start in range(0, len(new), ADAPTIVE_AT_ONCE):
            part = new[start : start + ADAPTIVE_AT_ONCE]
            self.model.add_examples(texts(part), labels(part))

    def answers(self, test: Sequence[Example]) -> dict[str, list[Any]]:
        return {"adaptive": [best[0][0] for best in self.model.predict_batch(texts(test))]}


class Model2vec:
    def __init__(self, schema: Schema) -> None:
        from model2vec.distill import distill

        self.static = distill(common.ENCODER)

    def learn(self, new: Sequence[Example], whole: Sequence[Example]) -> None:
        from model2vec.train import StaticModelForClassification

        self.model = StaticModelForClassification.from_static_model(model=self.static)
        self.model.fit(texts(whole), labels(whole))

    def answers(self, test: Sequence[Example]) -> dict[str, list[Any]]:
        return {"model2vec": self.model.predict(texts(test)).tolist()}


class Setfit:
    """Its default is to train on every pair of examples, millions here, so that is capped."""

    def __init__(self, schema: Schema) -> None:
        import setfit

        self.setfit = setfit

    def learn(self, new: Sequence[Example], whole: Sequence[Example]) -> None:
        self.model = self.setfit.SetFitModel.from_pretrained(common.ENCODER)
        with tempfile.TemporaryDirectory() as folder:
            how = self.setfit.TrainingArguments(
                folder, max_steps=SETFIT_STEPS, save_strategy="no", report_to="none"
            )
            trainer, some = self.setfit.Trainer(self.model, how), whole[:SETFIT_EXAMPLES]
            trainer.train_embeddings(texts(some), labels(some), args=how)
            trainer.train_classifier(texts(whole), labels(whole), args=how)

    def answers(self, test: Sequence[Example]) -> dict[str, list[Any]]:
        return {"setfit": [str(label) for label in self.model.predict(texts(test))]}


class Transformers:
    """A classifier or a tagger, fine-tuned by the transformers Trainer."""

    def __init__(self, schema: Schema, **arguments: Any) -> None:
        import transformers

        self.library, self.tags, self.arguments = transformers, schema.task == "entities", arguments
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(common.ENCODER)

    def _words(self, text: str) -> tuple[Any, list[tuple[int, int, int]]]:
        """Tokenize, and give each word's first token, start and end."""
        tokens = self.tokenizer(text, truncation=True)
        words = dict.fromkeys(word for word in tokens.word_ids() if word is not None)
        return tokens, [(tokens.word_to_tokens(w).start, *tokens.word_to_chars(w)) for w in words]

    def _row(self, example: Any) -> dict[str, Any]:
        if not self.tags:
            tokens = self.tokenizer(example.input, truncation=True)
            return {**tokens, "labels": self.names.index(example.target)}
        tokens, words = self._words(example.input)
        tags = [-100] * len(tokens["input_ids"])
        for token, start, _ in words:
            span = next((s for s in example.target if s.start <= start < s.end), None)
            tags[token] = 1 + 2 * self.names.index(span.label) + (start > span.start) if span else 0
        return {**tokens, "labels": tags}

    def learn(self, new: Sequence[Example], whole: Sequence[Example]) -> None:
        hf = self.library
        self.names = sorted({name for example in whole for name in labels_of(example.target)})
        kind, count, collator = (
            (
                hf.AutoModelForTokenClassification,
                2 * len(self.names) + 1,
                hf.DataCollatorForTokenClassification,
            )
            if self.tags
            else (
                hf.AutoModelForSequenceClassification,
                len(self.names),
                hf.DataCollatorWithPadding,
            )
        )
        self.model = kind.from_pretrained(common.ENCODER, num_labels=count)
        with tempfile.TemporaryDirectory() as folder:
            quiet = {"save_strategy": "no", "logging_strategy": "no", "disable_tqdm": True}
            how = hf.TrainingArguments(folder, report_to="none", **quiet, **self.arguments)
            hf.Trainer(self.model, how, collator(self.tokenizer), [*map(self._row, whole)]).train()

    def _spans(self, text: str, tags: list[int]) -> tuple[Span, ...]:
        spans: list[Span] = []
        before = 0
        for token, start, end in self._words(text)[1]:
            if tag := tags[token]:
                if tag % 2 == 0 and before in (tag - 1, tag):
                    start = spans.pop().start
                spans.append(Span(start, end, self.names[(tag - 1) // 2]))
            before = tag
        return tuple(spans)

    def answers(self, test: Sequence[Example]) -> dict[str, list[Any]]:
        model, found = self.model.eval().requires_grad_(False), []
        for start in range(0, len(test), 64):
            part = texts(test[start : start + 64])
            batch = self.tokenizer(part, truncation=True, padding=True, return_tensors="pt")
            best = model(**batch.to(model.device)).logits.argmax(-1).tolist()
            found += map(self._spans, part, best) if self.tags else (self.names[n] for n in best)
        return {"transformers": found}


LEARNERS = {
    kind.__name__.lower(): kind
    for kind in (Nearfit, Frozen, Retrain, Logistic, Adaptive, Model2vec, Setfit, Transformers)
}
