"""Give a model that had no customers a customer for each example."""

from dataclasses import asdict, replace

from nearfit.core.errors import InputError
from nearfit.core.records import tenant_of
from nearfit.store import codec, tenants
from nearfit.store.examples import Store
from nearfit.store.queries import SHADOWED


def split_by_tenant(store: Store, key: str) -> None:
    """`key` is the one in the metadata that names the customer. Call it inside a transaction."""
    db, schema = store.db, replace(store.schema, tenant_column=key)
    schema = replace(schema, meta_columns=tuple(dict.fromkeys((*schema.meta_columns, key))))
    examples = list(store.in_order())
    if lacking := [example.id for example in examples if tenant_of(schema, example) is None]:
        raise InputError(
            f"{len(lacking):,} of the examples name no customer under {key!r} in their metadata; "
            f"the first has the id {lacking[0]}. Nothing was changed. Check the spelling in "
            "`nearfit export`. Then fill it in there and fit that file, or remove those examples."
        )
    tenants.create_owners(db)
    for example in examples:
        tenants.set_owner(db, example.id, str(tenant_of(schema, example)))
        cells = codec.input_digest(schema, example), codec.key_cell(schema, example), example.id
        db.run("UPDATE examples SET digest = ?, key = ? WHERE id = ?", *cells)
    for step in store.history.kept_versions():
        old = step.before.example
        if (tenant := tenant_of(schema, old)) is not None:
            tenants.set_owner(db, old.id, tenant)
        cells = codec.input_digest(schema, old), codec.key_cell(schema, old), step.subject
        statement = "UPDATE versions SET digest = ?, key = ? WHERE subject = ? AND change = ?"
        db.run(statement, *cells, step.change)
    # One customer's example no longer hides another's that has the same input.
    newest = "SELECT max(serial) FROM examples GROUP BY digest"
    db.run(f"DELETE FROM visibility WHERE state = {SHADOWED} AND serial IN ({newest})")
    db.set("schema", asdict(schema))
    db.set("split", store.history.last)
    db.tick()
