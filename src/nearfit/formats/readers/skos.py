"""SKOS vocabularies. rdflib is given only a file's text, and nothing that it would fetch."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from nearfit.core.errors import InputError, require
from nearfit.core.records import Concept
from nearfit.formats.readers.cells import as_string
from nearfit.formats.readers.concepts import Entry
from nearfit.formats.readers.containers.textfile import open_text, reading
from nearfit.formats.readers.formats import format_of
from nearfit.formats.readers.table import Fault, at, damaged, log

SYNTAXES = {"ttl": "turtle", "nt": "nt", "jsonld": "json-ld"}  # by suffix
SYNTAXES |= dict.fromkeys(("rdf", "xml", "owl", "skos"), "xml")
_BASE = "http://relative.invalid/"  # Without one, relative IRIs would hold the working folder.
_EXTERNAL_ENTITY = re.compile(r"<!ENTITY\s+(?:%\s+)?\S+\s+(?:SYSTEM|PUBLIC)\s")
_NO_FETCHING = "nearfit fetches nothing. Put it in the file, or save the file as Turtle."


def entries(path: Path, encoding: str | None) -> Iterator[Entry]:
    rdflib = require("rdflib", "skos", "Reading SKOS")
    graph, skos = _parse(rdflib, path, encoding), rdflib.SKOS
    labels, parents = _labels(rdflib, graph, path), defaultdict(set)
    narrower = ((child, parent) for parent, child in graph.subject_objects(skos.narrower))
    for child, parent in (*graph.subject_objects(skos.broader), *narrower):
        parents[child].add(labels.get(parent) or _iri(parent))
    if several := [label for node, label in labels.items() if len(parents[node]) > 1]:
        log.warning(
            f"{path}: {several[0]!r} has several parents ({len(several):,} such in all). "
            "Only the first in sorted order is kept."
        )
    counts = Counter(map(_language, graph.objects(None, skos.prefLabel, unique=False)))

    def texts(node: Any, language: str, *properties: Any) -> list[str]:
        values = (value for name in properties for value in graph.objects(node, name))
        kept = (v for v in values if isinstance(v, rdflib.Literal))
        kept = (v for v in kept if not v.language or _language(v) == language)
        return list(dict.fromkeys(filter(None, (as_string(v, "a text").strip() for v in kept))))

    for node, label in labels.items():
        languages = sorted(map(_language, graph.objects(node, skos.prefLabel)))
        language = max(languages, key=lambda code: (code == "en", counts[code]), default="en")
        with at(place := f"{path}, <{_iri(node)}>"):
            name = next(iter(texts(node, language, skos.prefLabel)), "")
            names = texts(node, language, skos.prefLabel, skos.altLabel, skos.hiddenLabel)
            notes = texts(node, language, skos.definition) or texts(node, language, skos.scopeNote)
        synonyms, parent = tuple(names[bool(name) :]), min(parents[node], default=None)
        yield Entry(place, label, Concept(name, synonyms, " ".join(notes), parent))


def _parse(rdflib: Any, path: Path, encoding: str | None) -> Any:
    syntax = SYNTAXES[format_of(path)]
    # JSON-LD may put its concepts in named graphs.
    graph = rdflib.Dataset(default_union=True) if syntax == "json-ld" else rdflib.Graph()
    with reading(path):
        text = "".join(open_text(path, encoding).lines(last=True))
    if not text.strip():
        return graph
    with damaged(path, f"SKOS in the syntax {syntax}"):
        if syntax == "json-ld":
            text = json.dumps(json.loads(text, object_hook=_self_contained))
        # Python's XML parser opens no external entity, but leaves its text out in silence.
        if syntax == "xml" and _EXTERNAL_ENTITY.search(text):
            raise Fault(f"an entity is in another file, and {_NO_FETCHING}")
        graph.parse(data=text, format=syntax, publicID=_BASE)
    return graph


def _self_contained(fields: dict[str, Any]) -> dict[str, Any]:
    """JSON-LD names another document only by `@import`, or by a string as a `@context`."""
    context = fields.get("@context")
    contexts = context if isinstance(context, list) else [context]
    if "@import" in fields or not all(isinstance(part, dict | None) for part in contexts):
        raise Fault(f"a @context is given by its address, and {_NO_FETCHING}")
    return fields


def _labels(rdflib: Any, graph: Any, path: Path) -> dict[Any, str]:
    """Give each concept's label. One that has a name and a place in the tree needs no type."""
    skos = rdflib.SKOS
    placed = {node for p in (skos.broader, skos.narrower) for e in graph[:p:] for node in e}
    named = (node for node in graph.subjects(skos.prefLabel) if node in placed)
    nodes = dict.fromkeys((*graph.subjects(rdflib.RDF.type, skos.Concept), *named))
    codes = {n: min(map(str, graph.objects(n, skos.notation)), default="").strip() for n in nodes}
    if len(set(codes.values()) - {""}) == len(codes):
        return codes
    if any(isinstance(node, rdflib.BNode) for node in nodes):
        raise InputError(f"{path}: a concept has no IRI. Give each one, or a notation of its own.")
    return {node: _iri(node) for node in nodes}


def _iri(node: object) -> str:
    return str(node).removeprefix(_BASE)


def _language(text: object) -> str:
    return (getattr(text, "language", None) or "en").partition("-")[0].lower()
