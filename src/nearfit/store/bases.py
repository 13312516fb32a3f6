"""The record of each base model. The first is in use; a second can be gone back to."""

from dataclasses import asdict, dataclass, field
from typing import Any

from nearfit.store.database import Database


@dataclass(frozen=True)
class BaseRecord:
    encoder: str  # the name that it was first loaded by
    frozen: bool
    epochs: int | None  # if the user chose them
    trained: bool  # False for a user's own fine-tuned model, taken as it was
    clock: int  # it was fitted with the examples whose serials are no higher
    examples: int
    labels: list[int]  # the ids of the labels that its head knows
    settings: dict[str, Any]
    head: str = "linear"
    runtime: str | None = None  # what runs the encoder on a CPU; format 1 does not say
    name: str = ""  # of its folder
    checksums: dict[str, int] = field(default_factory=dict)


def read_bases(db: Database) -> list[BaseRecord]:
    try:
        return [BaseRecord(**record) for record in db.get("bases")]
    except TypeError as error:
        raise db.damaged("its entry 'bases' cannot be read") from error


def write_bases(db: Database, bases: list[BaseRecord]) -> None:
    db.set("bases", [asdict(record) for record in bases])
    db.tick()
