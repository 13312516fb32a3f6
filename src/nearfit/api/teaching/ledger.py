"""Keep a teacher's control in the model's folder, so that it goes on after a restart."""

import math
import threading
import time
from collections import Counter
from typing import Any

import numpy as np

from nearfit.api.teaching.calls import Pending
from nearfit.api.teaching.control import ALLOWANCE, MOST_BALANCE, Control
from nearfit.api.teaching.risk import Risk
from nearfit.store.examples import Store
from nearfit.store.folder import Folder

OUTCOMES = "alone", "asked", "checked", "disagreed", "failed"
BETWEEN_SAVES = 1.0  # seconds. What a crash can lose is only credit.
# Answers of the teacher's that can show the error to be out of reach, and that always tell.
FEWEST_TO_TELL, ENOUGH_TO_TELL = 300, 2000
FEW = 0.02  # a share that is answered alone


def is_out_of_reach(control: Control) -> bool:
    """Say whether the error is known to allow next to no answers alone."""
    asked, risk = control.counts["asked"], control.risk
    at_best = risk.threshold(control.max_error, -1) if asked < ENOUGH_TO_TELL else control.threshold
    return asked >= FEWEST_TO_TELL and risk.share_above(at_best) < FEW


def _control(record: dict[str, Any], max_error: float) -> Control:
    risk = Risk(**{name: np.array(values) for name, values in record.get("risk", {}).items()})
    balance = record.get("balances", {}).get(str(max_error), ALLOWANCE)
    return Control(max_error, risk, balance, Counter(record.get("counts", {})))


def summary(control: Control) -> dict[str, Any]:
    """Give a teacher's figures, since it was first asked."""
    counts = control.counts
    judged = counts["alone"] and counts["checked"]
    return {
        "max_error": control.max_error,
        **{name: counts[name] for name in OUTCOMES},
        "checked_error": min(1, counts["estimated_wrong"] / counts["alone"]) if judged else None,
        "out_of_reach": is_out_of_reach(control),
    }


def summaries(store: Store) -> dict[str, dict[str, Any]]:
    records = {name: store.teachers.read(name) for name in store.teachers.names()}
    return {name: summary(_control(own, own["max_error"])) for name, own in records.items()}


class Ledger:
    """Hold `lock` to use it. Other processes' counts and charges are taken in at each save."""

    def __init__(self, folder: Folder, name: str, max_error: float) -> None:
        self.lock, self.warned = threading.Lock(), dict[str, float]()
        self.pending: Pending = {}
        self._folder, self._name, self._saved_at = folder, name, -math.inf
        self._take(folder.store().teachers.read(name), max_error)

    def _take(self, record: dict[str, Any], max_error: float) -> None:
        self.control, self._saved = _control(record, max_error), _control(record, max_error)
        self._exists = bool(record)

    def save_if_due(self) -> None:
        withdrawn = self._exists and not self._folder.store().teachers.read(self._name)
        if withdrawn or time.monotonic() - self._saved_at >= BETWEEN_SAVES:
            self.save()

    def save_if_changed(self) -> None:
        if self.control.counts != self._saved.counts:
            self.save()

    def save(self) -> None:
        own, error = self.control, self.control.max_error
        with self._folder.writing() as store:
            record = store.teachers.read(self._name)
            stored = _control(record, error)
            if record or not self._exists:  # Or else its examples were taken back.
                stored.counts.update(own.counts - self._saved.counts)
                stored.balance += own.balance - self._saved.balance
                stored.risk = stored.risk if own.counts == self._saved.counts else own.risk
            # Two processes may both have staked it. At zero, nothing could ever be earned again.
            balance = min(MOST_BALANCE, stored.balance) if stored.balance > 0 else 1.0
            record = {
                "max_error": error,
                "balances": record.get("balances", {}) | {str(error): balance},
                "counts": stored.counts,
                "risk": {name: values.tolist() for name, values in vars(stored.risk).items()},
            }
            store.teachers.write(self._name, record)
        self._take(record, error)
        self._saved_at = time.monotonic()
