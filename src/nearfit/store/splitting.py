"""Give a model that had no customers a customer for each example."""

from dataclasses import asdict, replace

from nearfit.core.errors import InputError
from nearfit.core.records import tenant_name, tenant_of
from nearfit.store import codec, tenants
from nearfit.store.database import Database
from nearfit.store.examples import Store
from nearfit.store.history import Step
from nearfit.store.queries import SHADOWED


def check_tenants(store: Store, key: str) -> None:
    """`key` is the one in the metadata that names the customer."""
    if lacking := [e.id for e in store.in_order() if tenant_name(e.meta.get(key)) is None]:
        raise InputError(
            f"{len(lacking):,} of the examples name no customer under {key!r} in their metadata; "
            f"the first has the id {lacking[0]}. Nothing was changed. Check the spelling in "
            "`nearfit export`. Then fill it in there and fit that file, or remove those examples."
        )


def _detach(db: Database, step: Step) -> int:
    """Give a logged version an id of its own, as an example that was taken back."""
    db.run("UPDATE sqlite_sequence SET seq = seq + 1 WHERE name = 'examples'")
    number = db.value("SELECT seq FROM sqlite_sequence WHERE name = 'examples'")
    kept, place = ("notes", "digest", *codec.CELLS), "WHERE subject = ? AND change = ?"
    copy = f"SELECT ?, change, was, now, serial, until, {', '.join(kept)} FROM versions {place}"
    db.run(f"INSERT INTO versions {copy}", number, step.subject, step.change)
    blank = ", ".join(f"{name} = NULL" for name in kept)
    db.run(f"UPDATE versions SET {blank} {place}", step.subject, step.change)
    return number


def split_by_tenant(store: Store, key: str) -> None:
    """Call it inside a transaction."""
    check_tenants(store, key)
    db, schema = store.db, replace(store.schema, tenant_column=key)
    schema = replace(schema, meta_columns=tuple(dict.fromkeys((*schema.meta_columns, key))))
    tenants.create_owners(db)
    owners = {}
    for example in list(store.in_order()):
        owners[example.id] = tenant_of(schema, example)
        cells = codec.input_digest(schema, example), codec.key_cell(schema, example), example.id
        db.run("UPDATE examples SET digest = ?, key = ? WHERE id = ?", *cells)
    for step in store.history.kept_versions():
        old, number = step.before.example, step.subject
        tenant = tenant_of(schema, old)
        if tenant and owners.setdefault(number, tenant) != tenant:  # Another's key overwrote it.
            owners[number := _detach(db, step)] = tenant
        cells = codec.input_digest(schema, old), codec.key_cell(schema, old), number
        statement = "UPDATE versions SET digest = ?, key = ? WHERE subject = ? AND change = ?"
        db.run(statement, *cells, step.change)
    for number, tenant in owners.items():
        tenants.set_owner(db, number, str(tenant))
    # One customer's example no longer hides another's that has the same input.
    newest = "SELECT max(serial) FROM examples GROUP BY digest"
    db.run(f"DELETE FROM visibility WHERE state = {SHADOWED} AND serial IN ({newest})")
    store.trials.clear()  # Those answers came from everybody's examples.
    db.set("schema", asdict(schema))
    db.set("split", store.history.last)
    db.tick()
