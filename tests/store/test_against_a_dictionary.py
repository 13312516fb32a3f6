"""Random runs of changes, after each of which a model must hold what a dictionary holds."""

import shutil
import tempfile
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

import nearfit
from tests.store.parts import one

TEXTS = st.sampled_from(["rain", "Rain", "null", "007", 'a "b",\n\tc', "🚲 Étienne", "北京"])
NAMES = st.sampled_from(["a", "b", "None", "10", "é 🌧", "x'y"])
KEYS = st.sampled_from(["k", "1", "ü"])
PLACES = st.integers(0, 50)


class Memory(RuleBasedStateMachine):
    def __init__(self, start, root, sets):
        super().__init__()
        self.root, self.sets = Path(tempfile.mkdtemp(dir=root)), sets
        self.path = shutil.copytree(start, self.root / "0")
        self.model = nearfit.load(self.path)
        # By id, the last written last: the text, its labels and its key.
        self.stored = {1: ("wet", {"a"}, None), 2: ("dry", {"b"}, None)}
        self.highest = 2
        self.before, self.last = [], (0, dict(self.stored))  # changes, and what each replaced

    def target(self, names):
        return sorted(set(names)) if self.sets else names[0]

    def labels(self):
        return list(self.model.info()["labels"])

    @rule(rows=st.lists(st.tuples(TEXTS, st.lists(NAMES, min_size=1, max_size=2)), max_size=3))
    def add(self, rows):
        if not rows:
            return
        ids = self.model.add([text for text, _ in rows], [self.target(n) for _, n in rows])
        rows = [(text, set(names if self.sets else names[:1]), None) for text, names in rows]
        new = [place for place, row in enumerate(rows) if row not in self.stored.values()]
        assert [ids[place] for place in new] == [
            *range(self.highest + 1, self.highest + len(new) + 1)
        ]
        self.highest += len(new)
        order = list(range(len(rows)))
        for text in {row[0] for row in rows}:  # The row that should answer goes last of its text.
            places = [place for place, row in enumerate(rows) if row[0] == text]
            voters = [rows[place] for place in places]
            winner = max(voters[::-1], key=lambda row: 0 if self.sets else voters.count(row))
            last = max(place for place in places if rows[place] == winner)
            for place, moved in zip(places, sorted(places, key=last.__eq__), strict=True):
                order[place] = moved
        answering = {rows[place][0]: place for place in order}.values()
        for place in order:
            if place in new or (place in answering and self.is_overruled(*rows[place][:2])):
                self.stored.pop(ids[place], None)
                self.stored[ids[place]] = rows[place]
            assert self.stored[ids[place]] == rows[place]

    def is_overruled(self, text, names):
        return self.stored[self.newest()[text]][1] != names

    @rule(text=TEXTS, name=NAMES, key=KEYS)
    def add_by_key(self, text, name, key):
        row = {"text": text, "label": self.target([name]), "key": key}
        (number,) = self.model.add([row], id="key", text="text", label="label")
        known = [n for n, row in self.stored.items() if row[2] == key]
        assert known in ([], [number])
        if not known:
            self.keep(number, text, [name], key)
        elif self.stored[number] != (text, {name}, key) or self.is_overruled(text, {name}):
            del self.stored[number]
            self.stored[number] = text, {name}, key

    def newest(self):
        return {text: number for number, (text, _, _) in self.stored.items()}

    @precondition(lambda self: self.before)
    @rule(steps=st.integers(1, 4), redo=st.booleans())
    def undo_the_last_changes(self, steps, redo):
        now, undone = (self.stored, self.before[:]), []
        for _ in range(min(steps, len(self.before))):
            change, self.stored = self.before.pop()
            undone.append(self.model.undo(change)["change"])
            self.holds_the_same_examples()
        if redo:
            for change in undone[::-1]:
                self.model.undo(change)
            self.stored, self.before = now
        self.last = self.model.info()["change"], dict(self.stored)

    @invariant()
    def note_what_each_change_replaced(self):
        for change in self.model.log(limit=1):
            if change["change"] != self.last[0]:
                if change["kind"] == "remove":
                    self.before = []
                elif change["kind"] not in ("refit", "roll back"):
                    self.before.append((change["change"], self.last[1]))
                self.last = change["change"], dict(self.stored)

    def keep(self, number, text, names, key):
        assert number > self.highest  # An id is never used again.
        self.highest = number
        self.stored[number] = text, set(names if self.sets else names[:1]), key

    @precondition(lambda self: self.stored)
    @rule(places=st.lists(PLACES, min_size=1, max_size=3))
    def remove(self, places):
        ids = [list(self.stored)[place % len(self.stored)] for place in places]
        self.model.remove(ids)
        self.stored = {n: row for n, row in self.stored.items() if n not in ids}

    @precondition(lambda self: self.labels())
    @rule(place=PLACES, new=st.none() | NAMES)
    def rename_merge_or_remove_a_label(self, place, new):
        labels = self.labels()
        old = labels[place % len(labels)]
        if new is None:
            self.model.remove_label(old)
        else:
            (self.model.merge_label if new in labels else self.model.rename_label)(old, new)
        rows = {
            number: (text, {new if name == old else name for name in names} - {None}, key)
            for number, (text, names, key) in self.stored.items()
        }
        self.stored = {number: row for number, row in rows.items() if row[1] or self.sets}

    @rule(name=st.sampled_from("012"))
    def save_and_load(self, name):
        self.path = self.root / name
        self.model.save(self.path, overwrite=True)
        self.model = nearfit.load(self.path)

    @rule(cold=st.booleans())
    def load(self, cold):
        if cold:
            shutil.rmtree(one(self.path, "data-*") / "cache", ignore_errors=True)
        self.model = nearfit.load(self.path)

    @precondition(lambda self: any(names for _, names, _ in self.stored.values()))
    @rule(undo=st.booleans())
    def refit(self, undo):
        self.model.refit()
        if undo:
            self.model.roll_back()

    @invariant()
    def holds_the_same_examples(self):
        found = [
            (e["id"], (e["text"], set(e["labels"] if self.sets else [e["label"]]), e.get("key")))
            for e in self.model.examples()
        ]
        assert found == list(self.stored.items())
        counts = Counter(name for _, names, _ in self.stored.values() for name in names)
        assert +Counter(self.model.info()["labels"]) == counts

    @precondition(lambda self: self.labels())
    @invariant()
    def answers_from_the_newest_of_each_text(self):
        newest = self.newest()
        other, *found = self.model.predict(["something else", *newest], evidence=1000)
        assert sorted(item.id for item in other.evidence) == sorted(newest.values())
        assert list(other.scores) == self.labels()
        for answer, number in zip(found, newest.values(), strict=True):
            assert set(answer.labels if self.sets else [answer.label]) == self.stored[number][1]


@pytest.mark.parametrize("task", ["class", "multilabel"])
def test_a_model_holds_what_a_dictionary_holds(task, tiny_encoder, tmp_path):
    sets, start = task == "multilabel", tmp_path / "start"
    labels = [["a"], ["b"]] if sets else ["a", "b"]
    nearfit.fit(["wet", "dry"], labels, encoder=tiny_encoder, frozen=True).save(start)
    run_state_machine_as_test(
        lambda: Memory(start, tmp_path, sets),
        settings=settings(
            max_examples=10,
            phases=[Phase.generate],  # Shrinking a failure would take many minutes.
            stateful_step_count=25,
            derandomize=True,
            database=None,
            deadline=None,
            suppress_health_check=list(HealthCheck),
        ),
    )


def test_a_label_can_go_after_it_has_taken_in_another(path):
    model = nearfit.load(path)
    ids = model.add(["flakes", "mist", "sleet"], ["snow", "fog", "ice"])
    model.merge_label("snow", "ice")
    model.remove(ids)
    assert list(model.predict(["wet"])[0].scores) == ["rain", "sun"]


def test_a_removed_vector_never_returns_and_the_others_keep_their_ids(tmp_path):
    model = nearfit.fit([[1.0, 0.0], [0.0, 1.0], [-1.0, 0.0]], [*"abc"])
    model.predict([[1.0, 0.0]])
    model.remove(1)
    assert model.add([[0.0, -1.0]], ["d"]) == [4]
    model.save(tmp_path / "model")
    for each in (model, nearfit.load(tmp_path / "model")):
        found = each.predict([[0.0, 1.0], [-1.0, 0.0], [0.0, -1.0], [1.0, 0.0]], method="vote")
        assert [answer.evidence[0].id for answer in found[:3]] == [2, 3, 4]
        assert [a.evidence[0].similarity for a in found[:3]] == pytest.approx([1] * 3, abs=1e-6)
        assert {item.id for item in found[3].evidence} == {2, 3, 4}
