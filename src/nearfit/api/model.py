"""`fit`, `load` and `Model`: nearfit from Python.

Wherever examples are taken, they can be a file, a folder, a data frame, a Hugging Face data
set, a list of dictionaries, or inputs with their labels beside them. The `reading` keywords say
how to read them, as the command's flags do: text=, label=, id=, task= and the rest.
"""

import logging
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import Any, Literal, TypeAlias, Unpack, overload

from nearfit.api import bases, changes, evaluation, listing, preview, renewing, reverting
from nearfit.api import labels as labelling
from nearfit.api.checking import suspects
from nearfit.api.description import describe
from nearfit.api.handle import ModelHandle
from nearfit.api.keywords import Reading, with_keywords
from nearfit.api.naming import checked_text
from nearfit.api.picking import picks
from nearfit.api.results import Added, Evaluation, Picks, Predictions, index_of
from nearfit.api.teaching.answering import teaching
from nearfit.api.teaching.function import Ask
from nearfit.api.teaching.ledger import summaries
from nearfit.api.transactions import Reply
from nearfit.core.errors import InputError, check_count
from nearfit.core.limits import DEFAULT_PICKS
from nearfit.core.plan import Plan, deadline_for, error_rates, scope
from nearfit.core.predictions import Prediction, Suspect
from nearfit.core.records import Example, Input, Schema, example_json, labels_of
from nearfit.encoders.function import Embed
from nearfit.formats.readers import (
    Dataset,
    ReadOptions,
    as_inputs,
    read_dataset,
    read_examples,
    read_inputs,
    read_taxonomy,
)
from nearfit.formats.readers.plausibility import whole_numbers_alike
from nearfit.formats.writers import write_examples, write_taxonomy
from nearfit.model.base import FUNCTION, has_names, no_function
from nearfit.model.predict import is_blank
from nearfit.store.examples import Store
from nearfit.store.folder import Folder
from nearfit.store.history import Author
from nearfit.store.pool import sample_of
from nearfit.store.splitting import check_tenants

log = logging.getLogger("nearfit")

PathLike: TypeAlias = str | os.PathLike[str]
Where: TypeAlias = Mapping[str, Any] | None


@with_keywords
def fit(
    data: Any = None,
    labels: Any = None,
    *,
    names: Iterable[str] | Mapping[str, str | None] = (),
    taxonomy: Any = None,
    pool: Any = None,
    encoder: PathLike | Embed | None = None,
    prompt: str | None = None,
    pooling: str | None = None,
    frozen: bool = False,
    dev: Any = None,
    epochs: int | None = None,
    head: str = "linear",
    seed: int = 0,
    **reading: Unpack[Reading],
) -> "Model":
    """Train a base model on the examples, and keep them as its memory.

    `names` are labels that need no example, or a dictionary of them and their descriptions.
    `taxonomy` is a file or a table of labels, with their names, synonyms and parents. Either is
    enough to start from. `pool` has inputs with no labels, which help while examples are few.
    `fields` are the columns that make up an input, and `targets` those that
    each get an answer. `encoder` is a name on the Hugging Face hub, a folder, or
    a function that gives a row of numbers for each text in a list. The model is temporary until
    it is saved.
    """
    options = ReadOptions(**reading)
    named = dict(names) if isinstance(names, Mapping) else dict.fromkeys(_several(names))
    concepts = {} if taxonomy is None else read_taxonomy(taxonomy)
    if data is not None:
        dataset = read_dataset(
            data, labels, options, known=concepts.keys() | named if concepts else None
        )
        schema, examples = dataset.schema, dataset.examples
        named, concepts = {**dataset.names, **named}, concepts or dict(dataset.taxonomy)
        examples = whole_numbers_alike(examples, [*named, *concepts])
    elif (named or concepts) and labels is None:
        schema, examples = options.stated_schema(), []
    else:
        raise InputError(
            "There is nothing to fit. Give examples, the names of labels, or a taxonomy."
        )
    held = _dev(dev, replace(options, time=None, tenant=None), schema)
    how = bases.Training(_source(encoder), frozen, epochs, seed, held, head, prompt, pooling)
    how = replace(how, pool=_pool(pool, options, schema))
    return Model(bases.fit(schema, examples, named, how, concepts))


def load(path: PathLike, *, encoder: Embed | None = None) -> "Model":
    """Open a model's folder. Every change to the model is written there at once.

    A model that was fitted with a function needs that function again, as `encoder`.
    """
    handle = ModelHandle(Folder(Path(path)), encoder)
    name = handle.record().encoder
    if name == FUNCTION and not callable(encoder):
        raise no_function()
    if encoder is not None:
        if name != FUNCTION:
            raise InputError(f"This model holds its own encoder, {name}. Leave out `encoder`.")
        handle.snapshots(shared=True)  # A wrong function is told at once.
    return Model(handle)


def _source(encoder: PathLike | Embed | None) -> str | Embed:
    if hasattr(encoder, "encode") and not isinstance(encoder, str):
        raise InputError("`encoder` is a model object. Give its folder, or its `encode` method.")
    return encoder if callable(encoder) else os.fspath(encoder or "")


def _names_file(text: str, reading: Mapping[str, Any]) -> bool:
    """A string is a text, unless it names a file and the keywords say how that is laid out."""
    if not reading or not os.path.isfile(text):  # noqa: PTH113  It takes a text of any length.
        return False
    if not (laid_out := bool(reading.keys() - {"encoding"})):
        log.warning("%r is taken as a text. To read the file, give a pathlib.Path.", text)
    return laid_out


def _inputs(inputs: Any, schema: Schema, reading: Reading) -> list[Input]:
    of_texts = schema.kind in ("text", "pair")
    if isinstance(inputs, str) and of_texts and not _names_file(inputs, reading):
        return as_inputs(inputs, schema)
    if reading or (isinstance(inputs, os.PathLike) and schema.kind != "image"):
        return [row.input for row in read_inputs(inputs, schema, ReadOptions(**reading))]
    return as_inputs(inputs, schema)


def _several(values: Any) -> list[Any]:
    return [values] if isinstance(values, str) or not isinstance(values, Iterable) else list(values)


def _dev(dev: Any, options: ReadOptions, schema: Schema) -> list[Example]:
    if dev is None:
        return []
    data, labels = dev if isinstance(dev, tuple) and len(dev) == 2 else (dev, None)
    return read_examples(data, labels, replace(options, partial=False), schema)[1]


def _pool(pool: Any, options: ReadOptions, schema: Schema) -> dict[int, Input] | None:
    if pool is None:
        return None
    # The model knows its own columns by their names, and does without them in a file of lines.
    columns = ("text", "image", "vector", "fields") * (options.inputs != schema.input_columns)
    names = ("header", "encoding", "delimiter", "quoting", *columns)
    theirs = ReadOptions(**{name: getattr(options, name) for name in names})
    rows = read_inputs(pool, schema, theirs)
    inputs = sample_of(row.input for row in rows if not is_blank(row.input))
    if not inputs and isinstance(pool, str | os.PathLike):
        raise InputError(f"{pool} has no inputs. Give another file, or leave out --pool.")
    return inputs


def _for_a_test(reading: Mapping[str, Any]) -> dict[str, Any]:
    """A test file need not have the ids, metadata and times of the file that is added."""
    return {name: value for name, value in reading.items() if name not in ("id", "meta", "time")}


def _warned(reply: Reply) -> Reply:
    for warning in reply.get("warnings", ()):
        log.warning("%s", warning)
    return reply


def export(store: Store, path: PathLike, taxonomy: PathLike | None = None) -> None:
    """A label that only the base knows is written as if it had been added by name."""
    labels, counts = store.labels.read(), store.labels.counts()
    schema = store.schema
    # With customers, it may be a private one.
    public = not schema.tenant_column and any(
        has_names(schema.of_output(x)) for x in schema.outputs
    )
    unused = {name for name, count in counts.items() if public and not count}
    named = (unused | labels.descriptions.keys()) - labels.taxonomy.keys()
    names = {name: labels.descriptions.get(name, "") for name in counts if name in named}
    if taxonomy is not None:
        if not labels.taxonomy:
            raise InputError("This model has no taxonomy. Leave out --taxonomy.")
        write_taxonomy(taxonomy, labels.taxonomy)
    inline = labels.taxonomy if taxonomy is None else {}
    write_examples(path, store.schema, store.exported(), names, inline)


class Model:
    """A base model and its memory of examples. `fit` and `load` make one. Threads may share it.

    In a model with customers, `where={COLUMN: VALUE}` keeps a call to one customer's examples.
    """

    def __init__(self, handle: ModelHandle) -> None:
        self._handle = handle

    def __repr__(self) -> str:
        info = self.info()
        return f"<nearfit.Model: {info['task']}, {info['examples']} examples, {info['encoder']}>"

    def __reduce__(self) -> Any:
        raise TypeError("A model is not pickled or copied. Use its `save`, and `nearfit.load`.")

    def _dataset(self, data: Any, labels: Any, reading: Mapping[str, Any], strict: bool) -> Dataset:
        """With `strict`, a model with a taxonomy refuses any other label."""
        schema, ours = self._handle.schema, self._handle.store().labels.read()
        known = ours.known if strict and ours.taxonomy else None
        dataset = read_dataset(data, labels, ReadOptions(**reading), schema, known=known)
        if any(
            n[-1:].isdigit() and n not in ours.known
            for e in dataset.examples
            for n in labels_of(e.target)
        ):
            return dataset._replace(examples=whole_numbers_alike(dataset.examples, ours.known))
        return dataset

    @with_keywords
    def predict(
        self,
        inputs: Any,
        *,
        method: str = "single",
        k: int | None = None,
        budget: str | float | None = None,
        evidence: int = 5,
        max_error: float | Mapping[str, float] | None = None,
        idf: bool = False,
        where: Where = None,
        labels: str | Iterable[str] | None = None,
        top_labels: int | None = None,
        teacher: Ask | str | None = None,
        teacher_model: str | None = None,
        teacher_timeout: float | None = None,
        max_calls: int | None = None,
        **reading: Unpack[Reading],
    ) -> Predictions:
        """Answer for each input, in order. A string is one text; a `Path` is a file of inputs.

        `budget` is the time for the whole call, such as "50ms". With `max_error`, an answer
        that would raise the share of wrong ones above it is withheld; with several outputs it may
        be a dictionary of shares. `where` keeps to the examples
        whose metadata have these values, and `labels` to these labels. `top_labels` limits the
        scores in `to_dict`.

        A `teacher` is asked instead of withholding, and its answers are stored. It is a function
        that gives an answer for each input in a list, or the URL of an OpenAI-compatible server.
        """
        schema = self._handle.schema
        if budget is not None:
            self._handle.ready(method)
        plan = Plan(
            method,
            k,
            deadline_for(budget),
            evidence,
            idf=idf,
            **error_rates(max_error),
            **scope(where, labels),
            top_labels=top_labels,
        )
        handle, plan = self._handle.resolve(plan)
        values = _inputs(inputs, schema, reading)
        taught = teaching(handle, teacher, plan, teacher_model, max_calls, teacher_timeout)
        answered = (
            taught.predict(values, evidence, top_labels) if taught else handle.predict(values, plan)
        )
        answers = (a.having(input=value) for a, value in zip(answered, values, strict=True))
        named = any(answer.names for answer in answered)
        index, extra = index_of(inputs, rows=len(values)), plan.extra_columns(bool(taught), named)
        return Predictions(answers, Prediction.empty(schema), index, extra)

    @with_keywords
    def next(
        self,
        pool: Any,
        limit: int = DEFAULT_PICKS,
        *,
        where: Where = None,
        **reading: Unpack[Reading],
    ) -> Picks:
        """Pick the inputs that are most worth labelling: unsure ones, and unfamiliar groups."""
        check_count("limit", limit)
        schema = self._handle.schema
        if isinstance(pool, str | os.PathLike):
            values = [row.input for row in read_inputs(pool, schema, ReadOptions(**reading))]
        else:
            values = _inputs(pool, schema, reading)
        return Picks(
            picks(self._handle.for_where(where), values, limit),
            index_of(pool, rows=len(values)),
        )

    @overload
    def add(
        self,
        data: Any,
        labels: Any = None,
        *,
        dry_run: Literal[True],
        random: bool = False,
        by: str | None = None,
        where: Where = None,
        test: Any = None,
        **reading: Unpack[Reading],
    ) -> dict[str, Any]: ...

    @overload
    def add(
        self,
        data: Any,
        labels: Any = None,
        *,
        by: str | None = None,
        where: Where = None,
        random: bool = False,
        dry_run: Literal[False] = False,
        **reading: Unpack[Reading],
    ) -> Added: ...

    @with_keywords
    def add(
        self,
        data: Any,
        labels: Any = None,
        *,
        by: str | None = None,
        where: Where = None,
        random: bool = False,
        dry_run: bool = False,
        test: Any = None,
        **reading: Unpack[Reading],
    ) -> Added | dict[str, Any]:
        """Store examples, all or none, and give their ids. They count from the next call.

        `random` says that they are a random sample of the inputs, right answers included, from
        which `info` estimates the live accuracy.

        `dry_run` stores nothing, and says what would change, and which answers would: those for
        the examples of `test`, or else for the nearby stored ones.
        """
        if test is not None and not dry_run:
            raise InputError("--test belongs to --dry-run. Give both, or neither.")
        author, dataset = Author.local(by), self._dataset(data, labels, reading, strict=True)
        examples, names = dataset.examples, dataset.names
        if dataset.taxonomy and dataset.taxonomy != self._handle.store().labels.read().taxonomy:
            log.warning("The export's taxonomy is not taken in. `nearfit labels import` does that.")
        if dry_run:
            held = whole_numbers_alike(
                _dev(test, ReadOptions(**_for_a_test(reading)), self._handle.schema),
                self.info()["labels"],
            )
            return preview.dry_run(self._handle.for_where(where), examples, held)
        handle = self._handle.for_where(where)
        reply = _warned(changes.add(handle, examples, author, random=bool(random)))
        if names and handle.tenant is None:
            labelling.add_names(handle, names, author)
        elif names.keys() - handle.store().labels.read().descriptions.keys():
            log.warning(
                "The export's named labels would be every customer's, so they are left out."
            )
        return Added(reply["ids"], reply)

    def remove(
        self,
        ids: int | Iterable[int] = (),
        *,
        keys: str | Iterable[str] = (),
        text: str | Iterable[str] = (),
        by: str | None = None,
        where: Where = None,
    ) -> dict[str, Any]:
        """Erase examples, from the log too: by their ids, by your own as `keys`, or by their text.

        It gives the ids that were `erased`, and those that the same input is `still_held_by`.
        """
        numbers = _several(ids)
        for number in numbers:
            if not isinstance(number, Integral) or isinstance(number, bool):
                raise InputError(
                    f"The id {number!r} is no whole number. Give your own ids as keys."
                )
        named = [str(key) for key in _several(keys)]
        texts = [checked_text(one, "The text") for one in _several(text)]
        author = Author.local(by)
        return _warned(
            reverting.remove(
                self._handle.for_where(where), [*map(int, numbers)], named, author, texts
            )
        )

    def log(
        self,
        id: int | None = None,
        *,
        key: str | None = None,
        change: int | None = None,
        before: int | None = None,
        limit: int = listing.DEFAULT_LIMIT,
        where: Where = None,
    ) -> list[dict[str, Any]]:
        """List the changes below the number `before`, newest first, each with its first examples.

        `id` or `key` gives one example's history. `change` gives one change, with all its examples.
        """
        store = self._handle.for_where(where).store()
        return listing.changes(store, id, key=key, change=change, before=before, limit=limit)

    def undo(
        self,
        change: int | None = None,
        *,
        model_labelled: bool | str = False,
        by: str | None = None,
        where: Where = None,
    ) -> dict[str, Any]:
        """Take back a change, by default the last that stands. To redo it, name its undo.

        `model_labelled` takes back all the examples of the teacher that it names, or of any.
        """
        if model_labelled is not False:
            if change is not None or not (
                model_labelled is True or isinstance(model_labelled, str)
            ):
                raise InputError(
                    "--model-labelled takes a teacher's name or nothing, and no change."
                )
            name = None if model_labelled is True else model_labelled
            return _warned(
                reverting.withdraw(self._handle.for_where(where), name, Author.local(by))
            )
        if change is not None:
            check_count("change", change)
        return _warned(
            reverting.undo(self._handle.for_where(where), change and int(change), Author.local(by))
        )

    def add_label(
        self, name: str, description: str | None = None, *, by: str | None = None
    ) -> None:
        """Add a label that has no example yet, or change a label's description."""
        reply = labelling.add_label(self._handle, name, description, Author.local(by))
        if any(reply.get("new_labels", {}).values()):
            _warned(reply)

    def import_labels(
        self, taxonomy: Any, *, dry_run: bool = False, by: str | None = None
    ) -> dict[str, Any]:
        """Take in a taxonomy, or a new edition of it, as one change. Says what differs."""
        return labelling.import_taxonomy(
            self._handle, read_taxonomy(taxonomy), Author.local(by), dry_run
        )

    def rename_label(self, name: str, new: str, *, by: str | None = None) -> None:
        labelling.relabel(self._handle, "rename", name, new, Author.local(by))

    def merge_label(self, name: str, into: str, *, by: str | None = None) -> None:
        labelling.relabel(self._handle, "merge", name, into, Author.local(by))

    def remove_label(self, name: str, *, by: str | None = None) -> None:
        """Remove a label. The examples of a class go with it, and stay in the log."""
        labelling.relabel(self._handle, "remove", name, None, Author.local(by))

    @with_keywords
    def refit(
        self,
        *,
        encoder: PathLike | Embed | None = None,
        prompt: str | None = None,
        pooling: str | None = None,
        frozen: bool | None = None,
        pool: Any = None,
        dev: Any = None,
        epochs: int | None = None,
        head: str | None = None,
        seed: int = 0,
        backup: bool = True,
        by: str | None = None,
        **reading: Unpack[Reading],
    ) -> None:
        """Train a new base on the memory. With `backup`, `roll_back` can bring back the old one.

        `tenant` is the key in the examples' metadata that names their customer. From then on, the
        model keeps its customers apart. `pool` replaces the unlabelled inputs; `()` erases them.
        """
        tenant, split = reading.pop("tenant", None), self._handle.schema.tenant_column
        if split and tenant not in (None, split):
            raise InputError(f"This model's customers are named by {split!r}. Leave out --tenant.")
        held = _dev(dev, ReadOptions(**reading), self._handle.schema)
        how = bases.Training(_source(encoder), frozen, epochs, seed, held, head, prompt, pooling)
        how = replace(how, pool=_pool(pool, ReadOptions(**reading), self._handle.schema))
        if key := tenant is not None and not split and str(tenant):
            check_tenants(self._handle.store(), key)
        bases.refit(self._handle, replace(how, by=Author.local(by)), backup)
        if key:
            self._handle.folder.split_by_tenant(key)
        renewing.keep_up(self._handle)

    def roll_back(self, *, by: str | None = None) -> None:
        """Swap the base for the one before the last refit. The memory stays as it is."""
        _warned(reverting.roll_back(self._handle, Author.local(by)))

    @with_keywords
    def tune(
        self, dev: Any = None, *, seed: int = 0, by: str | None = None, **reading: Unpack[Reading]
    ) -> dict[str, Any]:
        """Renew now, with weights from held-out examples or from `dev`. Gives the settings."""
        held = _dev(dev, ReadOptions(**reading), self._handle.schema)
        renewing.tune(self._handle, held, seed, Author.local(by))
        info = self.info()
        return info.get("settings") or {name: x["settings"] for name, x in info["targets"].items()}

    @with_keywords
    def evaluate(
        self,
        data: Any,
        labels: Any = None,
        *,
        methods: Sequence[str] = evaluation.DEFAULT_METHODS,
        limit: int | None = None,
        k: int | None = None,
        where: Where = None,
        against: "Model | PathLike | None" = None,
        fail_under: float | Mapping[str, float] | None = None,
        **reading: Unpack[Reading],
    ) -> Evaluation:
        """Score methods on labelled examples, or on a seeded sample of `limit` of them.

        `against` is another model, or its folder, to compare with on the same inputs. With
        `fail_under`, the result's "passed" says whether the score reaches that.
        """
        if not isinstance(against, Model | str | os.PathLike | None):
            raise InputError("`against` takes a model, or the path of its folder.")
        other = load(against) if isinstance(against, str | os.PathLike) else against
        examples = self._dataset(data, labels, reading, strict=False).examples
        index = index_of(data, labels, rows=len(examples))
        rows = evaluation.sample(range(len(examples)), limit)
        result = evaluation.evaluate(
            self._handle.for_where(where),
            [examples[n] for n in rows],
            _several(methods),
            k,
            other._handle.for_where(where) if other else None,
            fail_under,
        )
        result.stand_for(rows, index)
        return result

    def check(self, limit: int | None = None, *, where: Where = None) -> list[Suspect]:
        """List the stored examples whose labels are probably wrong, the most doubtful first."""
        if limit is not None:
            check_count("limit", limit)
        return suspects(self._handle.for_where(where), limit)

    def relabel(self, suspects: Iterable[Suspect], *, by: str | None = None) -> Added:
        """Give examples the answers that `check` suggests, as one change that can be undone."""
        suspects = _several(suspects)
        if not all(isinstance(suspect, Suspect) for suspect in suspects):
            raise InputError("`relabel` takes what `check` gives. Give that list, or a part of it.")
        reply = changes.accept(self._handle, suspects, Author.local(by))
        return Added(reply["ids"], reply)

    def info(self, *, where: Where = None) -> dict[str, Any]:
        teachers = summaries(self._handle.store())
        return describe(self._handle.for_where(where)) | (
            {"teachers": teachers} if teachers else {}
        )

    def examples(self, *, where: Where = None) -> Iterator[dict[str, Any]]:
        """Yield the stored examples, in the form that evidence has."""
        store = self._handle.for_where(where).store()
        return (example_json(store.schema.task, example) for example in store)

    def export(
        self, path: PathLike, *, taxonomy: PathLike | None = None, where: Where = None
    ) -> None:
        """Write the examples and the labels to a file that `fit` reads back.

        With `taxonomy`, that goes to a file of its own.
        """
        export(self._handle.for_where(where).store().verified(), path, taxonomy)

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write a copy of the model as it is now.

        It replaces an earlier copy, but one that has since been changed only with `overwrite`.
        """
        self._handle.folder.save(Path(path), overwrite)
