"""Keep a teacher's control in the model's folder, so that it goes on after a restart."""

import math
import threading
import time
from collections import Counter
from collections.abc import Mapping
from typing import Any

from nearfit.api.teaching.calls import Pending
from nearfit.api.teaching.control import ALLOWANCE, LOAN, MOST_BALANCE, Control
from nearfit.api.teaching.risk import Risk
from nearfit.core.outputs import by_output, joined
from nearfit.store.examples import Store
from nearfit.store.folder import Folder

OUTCOMES = "alone", "asked", "checked", "disagreed", "failed"
BETWEEN_SAVES = 1.0  # seconds. What a crash can lose is only credit.
# Answers of the teacher's that can show the error to be out of reach, and that always tell.
FEWEST_TO_TELL, ENOUGH_TO_TELL = 300, 2000
FEWEST_TO_JUDGE = 50  # answers of the teacher's, before its accuracy is estimated from them
FEW = 0.02  # a share that is answered alone


def is_out_of_reach(control: Control) -> bool:
    """Say whether the error is known to allow next to no answers alone."""
    asked, risk, error = control.counts["asked"], control.risk, control.max_error
    if asked < (FEWEST_TO_TELL if error else ENOUGH_TO_TELL) or not risk.traffic.any():
        return False
    if error and asked < ENOUGH_TO_TELL:  # The estimate is rough yet.
        return risk.share_above(risk.threshold(1.25 * error)) < FEW
    return risk.share_above(control.threshold()) < FEW


def _control(record: dict[str, Any], max_error: float | None) -> Control:
    counts, risk = Counter(record.get("counts", {})), record.get("risk", {})
    if "weights" in risk:  # An older nearfit lent it all at once, and had other margins.
        counts["lent"], risk = int(LOAN), {}
    balance = record.get("balances", {}).get(str(max_error), ALLOWANCE)
    audits, left_out = {**record.get("audits", {})}, record.get("left_out", 0)
    return Control(max_error, Risk.from_json(risk), balance, counts, audits, left_out)


def _figures(control: Control) -> dict[str, Any]:
    counts, error = control.counts, control.audited_error
    checked = control.max_error and counts["alone"] and counts["checked"]
    judged = counts["asked"] >= FEWEST_TO_JUDGE
    audited = 0 if error is None else sum(wrong is not None for wrong in control.audits.values())
    if error is None and judged and control.risk.traffic.any():
        error = control.risk.noise
    return {
        "max_error": control.max_error,
        **{name: counts[name] for name in (*OUTCOMES, "calls", "tokens")},
        "tokens_saved": round(counts["alone"] * counts["tokens"] / max(counts["calls"], 1)),
        "checked_error": min(1, counts["estimated_wrong"] / counts["alone"]) if checked else None,
        "own_accuracy": 1 - counts["mistakes"] / counts["judged"] if counts["judged"] else None,
        "teacher_accuracy": None if error is None else 1 - error,
        "audited": audited,
        "out_of_reach": is_out_of_reach(control),
    }


def summary(controls: Mapping[str, Control]) -> dict[str, Any]:
    """Give a teacher's figures, since it was first asked. Each output counts every call."""
    each = {name: _figures(control) for name, control in controls.items()}
    spent = {key: max(part[key] for part in each.values()) for key in ("calls", "tokens")}
    return each.get("") or spent | joined(each)


def summaries(store: Store) -> dict[str, dict[str, Any]]:
    records = {name: store.teachers.read(name) for name in store.teachers.names()}
    return {
        name: summary({n: _control(r, r["max_error"]) for n, r in by_output(record).items()})
        for name, record in records.items()
        if record
    }


class Ledger:
    """Hold `lock` to use it. Other processes' counts and charges are taken in at each save."""

    def __init__(self, folder: Folder, name: str, max_errors: Mapping[str, float | None]) -> None:
        self.lock, self.warned = threading.Lock(), dict[str, float]()
        self.pending: Pending = {}
        self._folder, self._name, self._saved_at = folder, name, -math.inf
        self._max_errors = max_errors
        self._take(folder.store().teachers.read(name))

    def _controls(self, record: dict[str, Any]) -> dict[str, Control]:
        parts = by_output(record)
        return {n: _control(parts.get(n, {}), error) for n, error in self._max_errors.items()}

    def _take(self, record: dict[str, Any]) -> None:
        self.controls, self._saved = self._controls(record), self._controls(record)
        self._record = record

    def _is_replaced(self, record: dict[str, Any]) -> bool:
        """Say whether the teacher's examples were taken back, or restored, since the last save."""
        withdrawn = bool(self._record) and not record
        return withdrawn or record.get("restored") != self._record.get("restored")

    def save_if_due(self) -> None:
        due = time.monotonic() - self._saved_at >= BETWEEN_SAVES
        if due or self._is_replaced(self._folder.store().teachers.read(self._name)):
            self.save()

    def save_if_changed(self) -> None:
        if any(control.counts != self._saved[n].counts for n, control in self.controls.items()):
            self.save()

    def save(self) -> None:
        with self._folder.writing() as store:
            record = store.teachers.read(self._name)
            parts, is_replaced = by_output(record), self._is_replaced(record)
            record |= joined(
                {name: self._merged(name, parts.get(name, {}), is_replaced) for name in self._saved}
            )
            store.teachers.write(self._name, record)
        self._take(record)
        self._saved_at = time.monotonic()

    def _merged(self, output: str, record: dict[str, Any], is_replaced: bool) -> dict[str, Any]:
        """Add to an output's stored record what has happened here since the last save."""
        control, saved = self.controls[output], self._saved[output]
        stored = _control(record, error := control.max_error)
        if control.counts != saved.counts and not is_replaced:
            stored.counts.update(control.counts - saved.counts)
            stored.balance += control.balance - saved.balance
            stored.risk, stored.audits = control.risk, stored.audits | control.audits
            stored.left_out = control.left_out
        # Two processes may both have staked it. At zero, nothing could ever be earned again.
        balance = min(MOST_BALANCE, stored.balance) if stored.balance > 0 else 1.0
        return record | {
            "max_error": error,
            "balances": record.get("balances", {}) | {str(error): balance},
            "counts": stored.counts,
            "audits": stored.audits,
            "risk": stored.risk.to_json(),
            "left_out": stored.left_out,
        }
