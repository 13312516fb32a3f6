"""A spaCy component, which spaCy finds by itself: `nlp.add_pipe("nearfit", config=...)`."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from spacy.language import Language
from spacy.scorer import Scorer, get_ner_prf
from spacy.tokens import Doc
from spacy.training import Example
from spacy.util import filter_spans, minibatch

import nearfit
from nearfit.api.handle import ModelHandle
from nearfit.core.errors import InputError
from nearfit.core.outputs import by_output
from nearfit.core.records import full_label
from nearfit.store.packing import pack, unpack

if TYPE_CHECKING:
    from nearfit.core.predictions import Prediction


class Component:
    """Sets `doc.cats` or `doc.ents`, and keeps the whole answer in `doc.user_data[name]`."""

    def __init__(self, name: str, model: str, options: dict[str, Any]) -> None:
        self.name, self._path, self._options = name, model, options
        self._model: nearfit.Model | None = None

    @property
    def model_(self) -> "nearfit.Model":
        """It is opened late, since a saved pipeline has its own copy. spaCy would probe `model`."""
        if self._model is None:
            if not self._path:
                raise InputError('The component needs a model: config={"model": "path/to/it"}.')
            self._use(nearfit.load(self._path))
        return self._model  # type: ignore[return-value]

    def _use(self, model: "nearfit.Model") -> None:
        info = model.info()
        tasks = {part["task"] for part in by_output(info).values()}
        if info["input"] != "text" or tasks == {"score"}:
            raise InputError(
                "The spaCy component is for a model that gives single texts classes, label sets "
                f"or entities. This one is for {info['input']} input and the task {info['task']}."
            )
        self._model = model

    def __getstate__(self) -> dict[str, Any]:
        """spaCy pickles a pipeline for each process that it spawns, which opens the same folder."""
        if self._model and not self._path:
            return vars(self) | {"_model": self.to_bytes()}
        path = str(self._model._handle.folder.path) if self._model else self._path
        return vars(self) | {"_model": None, "_path": path}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if content := state["_model"]:
            self.from_bytes(content)

    def __call__(self, doc: Doc) -> Doc:
        return next(self.pipe([doc]))

    def pipe(self, docs: Iterable[Doc], *, batch_size: int = 256) -> Iterator[Doc]:
        for batch in minibatch(docs, batch_size):
            answers = self.model_.predict([doc.text for doc in batch], **self._options)
            yield from map(self._annotated, batch, answers)

    def _annotated(self, doc: Doc, answer: "Prediction") -> Doc:
        doc.user_data[self.name] = answer.to_dict()
        for output, part in (answer.targets or {"": answer}).items():
            if not part.no_answer:
                doc.cats.update({full_label(output, x): score for x, score in part.scores.items()})
        if answer.task == "entities":
            # An entity grows to whole tokens, and gives way to one that an earlier component set.
            taken = {token.i for span in doc.ents for token in span}
            spans = (
                doc.char_span(e.start, e.end, e.label, alignment_mode="expand")
                for e in answer.entities
            )
            free = (span for span in spans if span and taken.isdisjoint(t.i for t in span))
            doc.set_ents([*doc.ents, *filter_spans(free)])
        return doc

    def score(self, examples: Iterable[Example], **options: Any) -> dict[str, Any]:
        """Give what spaCy's own components give to `nlp.evaluate`."""
        info = self.model_.info()
        if info["task"] == "entities":
            return get_ner_prf(examples)
        defaults = {"labels": list(info["labels"]), "multi_label": info["task"] != "class"}
        # spaCy's scorer fails on a doc with no classes, so those with no answer are left out.
        answered = [example for example in examples if example.predicted.cats]
        return Scorer.score_cats(answered, "cats", **defaults | options)

    def to_bytes(self, *, exclude: Iterable[str] = ()) -> bytes:
        return pack(self.model_._handle.folder)

    def from_bytes(self, content: bytes, *, exclude: Iterable[str] = ()) -> "Component":
        self._use(nearfit.Model(ModelHandle(unpack(content))))
        self._path = ""
        return self

    def to_disk(self, path: str | Path, *, exclude: Iterable[str] = ()) -> None:
        if not self._path or Path(path).resolve() != Path(self._path).resolve():
            self.model_.save(path, overwrite=True)

    def from_disk(self, path: str | Path, *, exclude: Iterable[str] = ()) -> "Component":
        self._use(nearfit.load(path))
        self._path = str(path)
        return self


@Language.factory(
    "nearfit",
    default_config={"model": "", "method": "single", "max_error": None, "evidence": 0},
    assigns=["doc.cats", "doc.ents"],
)
def make_component(
    nlp: Language, name: str, model: str, method: str, max_error: float | None, evidence: int
) -> Component:
    return Component(name, model, {"method": method, "max_error": max_error, "evidence": evidence})
