"""The record of each base model. The first is in use; a second can be gone back to."""

import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from nearfit.store.database import Database

PRETRAINED = "pretrained.safetensors"  # the weights that fine-tuning changed, as they were
_PLAIN = re.compile(r"\w[\w.-]*(/\w[\w.-]*)*", re.ASCII)


def stays_inside(name: str) -> bool:
    """Say whether a path that came from a file can lead nowhere but into its folder."""
    return bool(_PLAIN.fullmatch(name))


def joined_settings(by_output: Mapping[str, dict[str, Any]]) -> dict[str, Any]:
    return by_output[""] if "" in by_output else {"outputs": dict(by_output)}


@dataclass(frozen=True)
class Renewal:
    """The estimators and settings that were fitted to the memory at one time."""

    clock: int  # it was fitted with the examples whose serials are no higher
    examples: int
    change: int  # the last one in the log at that time
    seen: int  # the serial up to which its global fit was taught
    settings: dict[str, Any]
    on_dev: bool = False  # whether the settings were chosen on examples that are not stored
    tuned: bool = False  # whether somebody asked for it
    name: str = ""  # of its folder
    checksums: dict[str, int] = field(default_factory=dict)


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
    renewals: list[Renewal] = field(default_factory=list)  # the one in use, and the one before it
    on_dev: bool = False  # as in a `Renewal`
    stale_from: int = 0  # the last change that took away examples which it had learnt from
    pool: int = 0  # the unlabelled inputs that it was fitted with
    first_name: str = ""  # by which the log knows it, if it has been fitted again without those

    @property
    def folders(self) -> list["BaseRecord | Renewal"]:
        return [self, *self.renewals]

    @property
    def own_fit(self) -> Renewal:
        fit = Renewal(self.clock, self.examples, 0, self.clock, self.settings, self.on_dev)
        return replace(fit, name=self.name, checksums=self.checksums)

    @property
    def latest(self) -> Renewal:
        """The renewal in use. Until there is one, the base's own fit stands for it."""
        return self.renewals[0] if self.renewals else self.own_fit

    @property
    def logged_name(self) -> str:
        return self.first_name or self.name

    @property
    def fine_tuned(self) -> bool:
        """Whether it has weights that take more than seconds to train again."""
        return PRETRAINED in self.checksums or self.head != "linear"

    @property
    def holds_traces(self) -> bool:
        """Whether its head, or what was fitted with it, has learnt from its examples."""
        return self.trained or self.examples + self.pool > 0


def read_bases(db: Database) -> list[BaseRecord]:
    try:
        records = [BaseRecord(**record) for record in db.get("bases")]
        bases = [replace(r, renewals=[Renewal(**fit) for fit in r.renewals]) for r in records]  # type: ignore[arg-type]
        names = (name for b in bases for fit in b.folders for name in (fit.name, *fit.checksums))
        if not all(map(stays_inside, names)):
            raise ValueError
    except (TypeError, ValueError) as error:
        raise db.damaged("its entry 'bases' cannot be read") from error
    return bases


def write_bases(db: Database, bases: list[BaseRecord]) -> None:
    db.set("bases", [asdict(record) for record in bases])
    db.tick()
