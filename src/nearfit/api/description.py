"""What `info` says of a model."""

from dataclasses import asdict
from typing import Any

from nearfit.api.handle import ModelHandle
from nearfit.api.live import live_accuracy
from nearfit.model import migration
from nearfit.model.estimator.local import K
from nearfit.store.bases import BaseRecord
from nearfit.store.examples import Store


def gone_but_learnt(store: Store, base: BaseRecord) -> int:
    """Count the examples that a base was trained on, and that were removed or changed since."""
    store = store.for_tenant(None).for_output("")
    return base.holds_traces * (base.examples - store.count() + store.count(base.clock))


def _of_an_output(store: Store, base: BaseRecord, brief: bool) -> dict[str, Any]:
    schema, live = store.schema, None if brief else live_accuracy(store)
    settings = migration.settings(base, schema, store.output)
    weights = {name: weight for name, weight in settings.single.weights.items() if weight}
    _, judged, wrong = (settings.single.errors or [(0, 0, 0)])[-1]
    part: dict[str, Any] = {}
    if store.output:
        part = {"task": schema.task, "examples": store.count(), "labels": store.labels.counts()}
    part["settings"] = {
        "k": K,
        "global": weights.get("global", 0.0),
        "weights": weights,
        "held_out": settings.held_out,
        "held_out_accuracy": 1 - wrong / judged if judged else None,
    }
    if schema.task == "score":
        part["settings"]["held_out_error"] = settings.single.mean_error
    if settings.pool:
        part["settings"]["pool"] = settings.pool
    if schema.fields:
        part["settings"]["fields"] = dict(zip(schema.input_columns, settings.fields, strict=True))
    part |= {"range": store.extremes()} if schema.task == "score" else {}
    return part | ({"live": live} if live else {})


def describe(handle: ModelHandle, brief: bool = False) -> dict[str, Any]:
    """`brief` leaves out the live accuracy, and a taxonomy's labels but for those in use."""
    with (store := handle.store()).reading():
        schema, (base, *backups) = store.schema, store.bases()
        count, unseen, gone = store.count(), store.count(base.clock), gone_but_learnt(store, base)
        labels = store.labels.read()
        outputs = {
            name: _of_an_output(store.for_output(name or store.output), base, brief)
            for name in schema.outputs
        }
        brief = brief and bool(labels.taxonomy)
        counts, descriptions = store.labels.counts(brief), {} if brief else labels.descriptions
        more: dict[str, Any] = {"identity": store.history.identity}
        more["change"] = store.history.last_at(store.clock)
        more |= {"fields": [*map(asdict, schema.fields)]} if schema.fields else {}
        more |= {"targets": outputs} if schema.targets else outputs[""]
        more |= {"pool": size} if store.tenant is None and (size := store.pool.count()) else {}
        if taxonomy := labels.taxonomy:
            sizes = {"labels": len(taxonomy), "leaves": len(taxonomy) - len(labels.inner)}
            more["taxonomy"] = sizes | {"version": store.labels.version}
            more["names"] = {} if brief else {x: c.name for x, c in taxonomy.items() if c.name}
        if schema.tenant_column:
            more |= {"tenant_key": schema.tenant_column, "tenant": store.tenant}
            more |= {"tenants": store.tenants()} if store.tenant is None else {}
    return {
        "task": schema.task,
        "input": schema.kind,
        "format": handle.folder.format,
        "encoder": base.encoder,
        "runtime": migration.runtime(base, schema),
        "frozen": base.frozen,
        "examples": count,
        "unseen_by_base": unseen if base.trained else count,
        "removed_but_in_base": gone,
        "can_roll_back": bool(backups),
        "labels": counts,
        "descriptions": {name: text for name, text in descriptions.items() if text},
    } | more
