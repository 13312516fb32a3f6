"""What `info` says of a model."""

from typing import Any

from nearfit.api.handle import ModelHandle
from nearfit.model import migration
from nearfit.model.estimator.local import K
from nearfit.store.bases import BaseRecord
from nearfit.store.examples import Store


def gone_but_learnt(store: Store, base: BaseRecord) -> int:
    """Count the examples that a base was trained on, and that were removed or changed since."""
    store = store.for_tenant(None)
    return base.holds_traces * (base.examples - store.count() + store.count(base.clock))


def describe(handle: ModelHandle) -> dict[str, Any]:
    with (store := handle.store()).reading():
        schema, (base, *backups) = store.schema, store.bases()
        count, unseen, gone = store.count(), store.count(base.clock), gone_but_learnt(store, base)
        labels, descriptions = store.labels.counts(), store.labels.read().descriptions
        more: dict[str, Any] = {"change": sum(c.number for c in store.history.before(None, 1))}
        more |= {"range": store.extremes()} if schema.task == "score" else {}
        if schema.tenant_column:
            more |= {"tenant_key": schema.tenant_column, "tenant": store.tenant}
            more |= {"tenants": store.tenants()} if store.tenant is None else {}
    settings = migration.settings(base, schema)
    weights = {name: weight for name, weight in settings.single.weights.items() if weight}
    _, judged, wrong = (settings.single.errors or [(0, 0, 0)])[-1]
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
        "labels": labels,
        "descriptions": {name: text for name, text in descriptions.items() if text},
        "settings": {
            "k": K,
            "global": weights.get("global", 0.0),
            "weights": weights,
            "held_out": settings.held_out,
            "held_out_accuracy": 1 - wrong / judged if judged else None,
        },
    } | more
