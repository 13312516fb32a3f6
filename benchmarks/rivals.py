"""What else a user with growing data might pick, each behind one interface.

A learner is told the new examples and all so far, and takes what it needs.
"""

import os
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import common
from nearfit.core.records import Example, Schema, Span, labels_of

sys.path.append(os.environ.get("BENCH_RIVALS", str(Path(sys.prefix, "rivals"))))

SETFIT_STEPS, SETFIT_EXAMPLES = 1000, 5000
ADAPTIVE_AT_ONCE = 10_000


def texts(examples: Sequence[Example]) -> list[Any]:
    return [example.input for example in examples]


def labels(examples: Sequence[Example]) -> list[Any]:
    return [example.target for example in examples]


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

    def answers(self, test: Sequence[Example]) -> list[Any]:
        return self.head.predict(self.encoder.encode(texts(test))).tolist()


class Adaptive:
    def __init__(self, schema: Schema) -> None:
        from adaptive_classifier import AdaptiveClassifier

        self.model = AdaptiveClassifier(common.ENCODER, use_onnx=False)

    def learn(self, new: Sequence[Example], whole: Sequence[Example]) -> None:
        for start in range(0, len(new), ADAPTIVE_AT_ONCE):
            part = new[start : start + ADAPTIVE_AT_ONCE]
            self.model.add_examples(texts(part), labels(part))

    def answers(self, test: Sequence[Example]) -> list[Any]:
        return [best[0][0] for best in self.model.predict_batch(texts(test))]


class Model2vec:
    def __init__(self, schema: Schema) -> None:
        from model2vec.distill import distill

        self.static = distill(common.ENCODER)

    def learn(self, new: Sequence[Example], whole: Sequence[Example]) -> None:
        from model2vec.train import StaticModelForClassification

        self.model = StaticModelForClassification.from_static_model(model=self.static)
        self.model.fit(texts(whole), labels(whole))

    def answers(self, test: Sequence[Example]) -> list[Any]:
        return self.model.predict(texts(test)).tolist()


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

    def answers(self, test: Sequence[Example]) -> list[Any]:
        return [str(label) for label in self.model.predict(texts(test))]


class Transformers:
    """A tagger, fine-tuned by the transformers Trainer."""

    def __init__(self, schema: Schema) -> None:
        import transformers

        self.library = transformers
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(common.ENCODER)

    def _words(self, text: str) -> tuple[Any, list[tuple[int, int, int]]]:
        """Tokenize, and give each word's first token, start and end."""
        tokens = self.tokenizer(text, truncation=True)
        words = dict.fromkeys(word for word in tokens.word_ids() if word is not None)
        return tokens, [(tokens.word_to_tokens(w).start, *tokens.word_to_chars(w)) for w in words]

    def _row(self, example: Any) -> dict[str, Any]:
        tokens, words = self._words(example.input)
        tags = [-100] * len(tokens["input_ids"])
        for token, start, _ in words:
            span = next((s for s in example.target if s.start <= start < s.end), None)
            tags[token] = 1 + 2 * self.names.index(span.label) + (start > span.start) if span else 0
        return {**tokens, "labels": tags}

    def learn(self, new: Sequence[Example], whole: Sequence[Example]) -> None:
        hf = self.library
        self.names = sorted({name for example in whole for name in labels_of(example.target)})
        count, collator = 2 * len(self.names) + 1, hf.DataCollatorForTokenClassification
        kind = hf.AutoModelForTokenClassification
        self.model = kind.from_pretrained(common.ENCODER, num_labels=count)
        with tempfile.TemporaryDirectory() as folder:
            quiet = {"save_strategy": "no", "logging_strategy": "no", "disable_tqdm": True}
            how = hf.TrainingArguments(folder, report_to="none", **quiet)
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

    def answers(self, test: Sequence[Example]) -> list[Any]:
        model, found = self.model.eval().requires_grad_(False), []
        for start in range(0, len(test), 64):
            part = texts(test[start : start + 64])
            batch = self.tokenizer(part, truncation=True, padding=True, return_tensors="pt")
            best = model(**batch.to(model.device)).logits.argmax(-1).tolist()
            found += map(self._spans, part, best)
        return found


LEARNERS = {
    kind.__name__.lower(): kind for kind in (Logistic, Adaptive, Model2vec, Setfit, Transformers)
}
