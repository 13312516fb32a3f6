"""Whose example is whose, in a model with customers.

The table `owners` gives every example that was ever stored the digest of its customer's name. A
customer's store joins it to each query, so no other customer's row can come back. Keys and the
digests of inputs include the customer too, so they never meet another's.
"""

from nearfit.store.codec import tenant_digest
from nearfit.store.database import Database


def create_owners(db: Database) -> None:
    db.run("CREATE TABLE owners (owned INTEGER PRIMARY KEY, tenant BLOB NOT NULL)")
    db.run("CREATE INDEX owners_by_tenant ON owners (tenant)")


def set_owner(db: Database, example: int, tenant: str) -> None:
    db.run("INSERT OR IGNORE INTO owners VALUES (?, ?)", example, tenant_digest(tenant))


def only_of(tenant: str | None, column: str) -> str:
    """Give the join that keeps a customer's rows, where `column` holds an example's id."""
    if tenant is None:
        return ""
    return f"JOIN owners ON owned = {column} AND tenant = x'{tenant_digest(tenant).hex()}'"
