"""`Map`: a map from one vector space to the labels of another."""

import logging
from collections.abc import Collection, Iterable, Mapping
from dataclasses import asdict
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearfit.core.errors import InputError, check_count
from nearfit.formats.readers.pairs import Pairs, read_pairs
from nearfit.formats.readers.vectors import File, NamedRows, Vectors, read_vectors
from nearfit.formats.writers.maps import write_pairs, write_vectors
from nearfit.maps import fitted, intake
from nearfit.maps import folder as map_folder
from nearfit.maps.answers import Answer
from nearfit.maps.metrics import Evaluation
from nearfit.maps.settings import checked
from nearfit.maps.space import Space

log = logging.getLogger("nearfit")


class Map:
    """Labels a source vector with the nearest target names, whether or not they had a pair.

    Make one with `Map.fit` or `Map.load`. It never changes, so threads may share it.
    Vectors are given as a file, as `(names, rows)`, or as a dict of vectors by name.
    """

    def __init__(self, fitted_map: fitted.FittedMap) -> None:
        self._fitted = fitted_map

    @classmethod
    def fit(
        cls,
        source: Vectors,
        target: Vectors,
        pairs: Pairs,
        *,
        method: str = "auto",
        retrieval: str | None = None,
        extras: Collection[str] | None = None,
        chimeras: int | None = None,
        shrink: float | None = None,
        margin: float | None = None,
        negatives: int | None = None,
        epochs: int | None = None,
        keep_target: bool = False,
        limit: int | None = None,
        encoding: str | None = None,
        seed: int = 0,
    ) -> "Map":
        """Learn from `pairs` of a source name and a target name.

        `auto` chooses whatever is left at None, on pairs that it holds out. A named method
        retrieves by cosine, and takes no extras, unless told otherwise. `limit` reads only the
        first vectors of each space, and `encoding` is that of a file of pairs.
        """
        given = checked(
            extras,
            method=None if method == "auto" else method,
            retrieval=retrieval,
            chimeras=chimeras,
            shrink=shrink,
            margin=margin,
            negatives=negatives,
            epochs=epochs,
            keep_target=bool(keep_target),
            seed=seed,
        )
        if limit is not None:
            check_count("limit", limit)
        origin, listed = read_pairs(pairs, encoding)
        sources = intake.usable(*read_vectors(source, "the source", limit), distinct=False)
        targets = intake.usable(*read_vectors(target, "the target", limit), distinct=True)
        rows, _ = intake.pair_rows(origin, listed, sources, targets)
        return cls(fitted.fit(sources, targets, rows, given, extras))

    @classmethod
    def load(cls, folder: File) -> "Map":
        return cls(map_folder.read(Path(folder)))

    def save(self, folder: File) -> None:
        """Write a folder that holds all that the map needs. An older map there is replaced."""
        map_folder.write(Path(folder), self._fitted)

    def info(self) -> dict[str, Any]:
        ranker = self._fitted.ranker
        return {
            "format": map_folder.FORMAT,
            "sources": len(ranker.source.names),
            "source_width": ranker.source.rows.shape[1],
            "labels": len(ranker.labels.names),
            "seen_labels": len(ranker.seen),
            "pairs": len(ranker.pairs),
            "settings": asdict(self._fitted.settings),
        }

    def apply(
        self,
        words: Iterable[str] | None = None,
        *,
        vectors: Vectors | None = None,
        k: int = 5,
        unseen_only: bool = False,
    ) -> list[Answer]:
        """Give the k best labels for each of the source's `words`, or for each of new `vectors`.

        New vectors need no names. An input with no vector, or a zero one, gets an empty answer.
        """
        check_count("k", k)
        names, known, queries = self._queries(words, vectors)
        if not known.all():
            lost = list(compress(names, ~known))
            log.warning(
                f"{len(lost):,} of {len(names):,} inputs have no vector: {intake.some(lost)}"
            )
        answers = self._fitted.answers(queries, k, unseen_only)
        return [
            next(answers) if has_vector else Answer(name)
            for name, has_vector in zip(names, known, strict=True)
        ]

    def transform(
        self, words: Iterable[str] | None = None, *, vectors: Vectors | None = None
    ) -> NDArray[np.floating]:
        """Give the inputs as unit rows in the space of the labels."""
        names, known, queries = self._queries(words, vectors)
        if not known.all():
            raise InputError(f"{names[known.argmin()]!r} has no vector, or a zero one, to map.")
        return self._fitted.transform(queries.rows)

    def evaluate(
        self, pairs: Pairs, *, vectors: Vectors | None = None, encoding: str | None = None
    ) -> Evaluation:
        """Score the map on test pairs, whose sources are its own or else named in `vectors`."""
        origin, listed = read_pairs(pairs, encoding)
        ranker = self._fitted.ranker
        source = ranker.source
        if vectors is not None:
            source = self._fitted.standardised(intake.usable(*self._read(vectors), distinct=False))
        rows, coverage = intake.pair_rows(origin, listed, source, ranker.labels)
        if vectors is None and (trained := len(np.intersect1d(rows[:, 0], ranker.pairs[:, 0]))):
            log.warning(f"The map was trained on {trained:,} of the sources in {origin}.")
        return self._fitted.evaluate(source, rows, coverage)

    def export(
        self,
        *,
        dictionary: File | None = None,
        source: File | None = None,
        target: File | None = None,
        k: int = 1,
        limit: int | None = None,
    ) -> None:
        """Write the k best labels of each source, or either side's vectors in the shared space.

        `limit` takes only the first sources.
        """
        check_count("k", k)
        if limit is not None:
            check_count("limit", limit)
        ranker = self._fitted.ranker
        first = Space(ranker.source.names[:limit], ranker.source.rows[:limit])
        if dictionary is not None:
            answers = self._fitted.answers(first, k, unseen_only=False)
            scored = [(a.input, c.label, c.score) for a in answers for c in a.candidates]
            write_pairs(Path(dictionary), scored)
        if source is not None:
            write_vectors(Path(source), first.names, self._fitted.transform(first.rows))
        if target is not None:
            write_vectors(Path(target), ranker.labels.names, ranker.labels.rows)

    def _read(self, vectors: Vectors, *, numbered: bool = False) -> NamedRows:
        read = read_vectors(vectors, "the new vectors", numbered=numbered)
        given, width = read.rows.shape[1], len(self._fitted.centre)
        if given != width:
            raise InputError(
                f"The width of {read.origin} is {given}, but the map takes vectors of width "
                f"{width}. Make them in the same way as the source vectors."
            )
        return read

    def _queries(
        self, words: Iterable[str] | None, vectors: Vectors | None
    ) -> tuple[list[str], NDArray[np.bool_], Space]:
        """Every input's name, whether it has a vector, and the standardised ones that do."""
        if (words is None) == (vectors is None):
            raise InputError("Give either words or vectors.")
        if vectors is not None:
            read = self._read(vectors, numbered=True)
            known = np.asarray(read.rows.any(axis=1))
            present = Space(read.names, read.rows).take(np.flatnonzero(known))
            return read.names, known, self._fitted.standardised(present)
        names = [words] if isinstance(words, str) else list(words)  # type: ignore[arg-type]
        if isinstance(words, Mapping) or not all(isinstance(n, str) for n in names):
            raise InputError("Words must be strings. Give new vectors as vectors=...")
        source = self._fitted.ranker.source
        known = np.array([bool(source.find(name)) for name in names], bool)
        return names, known, source.look_up(list(compress(names, known)))
