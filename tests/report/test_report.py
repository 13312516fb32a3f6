import json
import re
from collections import Counter
from html.parser import HTMLParser

import pytest

import nearfit
from nearfit.cli import main
from nearfit.core import metrics
from nearfit.core.predictions import Entity, Prediction
from nearfit.core.records import Example, Span
from nearfit.report import charts, outcomes, rendering
from tests import samples
from tests.server import kinds
from tests.server.kinds import KINDS, MARKUP


class Page(HTMLParser):
    """A report's text and table rows by section, and the tags and addresses in it."""

    def __init__(self, html):
        super().__init__()
        self.text, self.rows, self.tags, self.addresses = {}, {}, Counter(), []
        self._section, self._in_cell = "top", False
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        self.tags[tag] += 1
        self.addresses += [attributes[name] for name in ("src", "href") if name in attributes]
        self._section = attributes["id"] if tag == "section" else self._section
        if tag == "tr":
            self.rows.setdefault(self._section, []).append([])
        if tag in ("td", "th"):
            self.rows[self._section][-1].append("")
            self._in_cell = True

    def handle_endtag(self, tag):
        self._in_cell &= tag not in ("td", "th")

    def handle_data(self, data):
        self.text[self._section] = self.text.get(self._section, "") + data
        if self._in_cell:
            row = self.rows[self._section][-1]
            row[-1] = " ".join(f"{row[-1]} {data}".split())

    def row(self, section, first):
        return next(row[1:] for row in self.rows[section] if row[0] == first)


@pytest.fixture
def folder(encoder, tmp_path_factory, copy_of):
    return lambda name: copy_of(kinds.fitted(name, encoder, tmp_path_factory))


@pytest.fixture
def report(tmp_path):
    def make(model, rows, name="test.jsonl"):
        test, output = tmp_path / name, tmp_path / "report.html"
        lines = rows if name.endswith(".tsv") else map(json.dumps, rows)
        test.write_text("\n".join(lines), "utf-8")
        assert main(["report", str(model), str(test), "-o", str(output)]) == 0
        page = Page(output.read_text("utf-8"))
        assert all(address.startswith("data:image/jpeg") for address in page.addresses)
        assert not page.tags["script"]
        return page

    return make


def test_a_report_shows_what_new_examples_fixed_and_broke(folder, report):
    path, snow = folder("class"), f"snow {MARKUP}"
    model = nearfit.load(path)
    model.add([f"snow and frost {when} {MARKUP}" for when in samples.WHEN], [snow] * 6)
    model.add([f"hail and thunder {when}" for when in samples.WHEN], ["ice"] * 6)
    stormy = "hail and thunder out there"
    test = {
        f"snow and frost now {MARKUP}": snow,
        f"snow and frost tonight {MARKUP}": snow,
        stormy: model.predict(stormy, method="base")[0].label,
        "rain is pouring hard": "rain",
        "the sun is shining so": "rain",
    }
    page = report(path, [{"text": text, "label": label} for text, label in test.items()])

    assert [page.row("methods", name)[0] for name in ("base", "single")] == ["40.0%", "60.0%"]
    assert page.row("fixed", "Base is right") == ["1", "1 broken"]
    assert page.row("fixed", "Base is wrong") == ["2 fixed", "1"]
    assert page.row("fixed", "rain → sun") == ["1"]
    assert page.row("labels", snow) == ["2", "100.0%", "100.0%", "100.0%", "", "0.0%", "2", "0"]
    assert [row[0] for row in page.rows["neighbours"][1:]] == ["1", "4", "16", "48", "64", "72"]
    assert page.row("neighbours", "72") == ["60.0%"]
    assert page.row("budgets", "none")[0] == "60.0%"
    assert page.tags["article"] == 3
    assert re.search(f"Broken: 1.*{stormy}.*hail and thunder.*Fixed: 2", page.text["changed"], re.S)
    assert MARKUP in page.text["changed"]
    assert not page.tags["img"]


@pytest.mark.parametrize("name", ["multilabel", "entities", "pair", "score", "image"])
def test_every_kind_of_model_shows_its_changed_answer(folder, report, name):
    path, kind = folder(name), KINDS[name]
    example = kind.fields | kind.correction
    nearfit.load(path).add([example])
    page = report(path, [example])
    assert "Fixed: 1" in page.text["changed"]
    assert "similarity 1.00" in page.text["changed"]
    assert "1 of the test inputs are in the memory too" in page.text["top"]
    assert page.tags["svg"] == 3
    assert bool(page.tags["img"]) == (name == "image")


def test_real_values_come_nearer_or_go_further(folder, report):
    path, vectors = folder("score"), samples.clusters(9, seed=5)[0].tolist()
    rows = [{"vector": vector, "value": n % 3 + 0.25} for n, vector in enumerate(vectors)]
    nearfit.load(path).add(rows)
    assert report(path, rows).rows["fixed"] == [["Nearer", "Further", "As near"], ["9", "0", "0"]]


def test_a_maps_report_agrees_with_its_evaluation(folder, report):
    path, pairs = folder("map"), kinds.small_map()[2][100:]
    page = report(path, map("\t".join, pairs), "test.tsv")
    result = nearfit.Map.load(path).evaluate(pairs)
    assert page.row("precision", "All") == ["100", *(f"{p:.1%}" for p in result.precision.values())]
    assert sum(int(row[1]) for row in page.rows["hubness"][1:]) == 200
    assert {row[0]: int(row[1]) for row in page.rows["hubs"][1:]} == result.hubs != {}
    assert page.rows["pollution"][1][1] == f"{result.pollution:.1%}"


def test_a_mistake_is_told_and_leaves_no_file(folder, tmp_path, capsys):
    path, out = str(folder("map")), tmp_path / "out"
    out.mkdir()
    for output, more, told in [
        ("r.csv", [], "End the name with .html"),
        ("no/r.html", [], "a folder that exists"),
        ("r.html", ["--limit", "3"], "--limit does not apply to a map"),
        ("r.html", [], "missing.tsv"),
    ]:
        assert main(["report", path, "missing.tsv", "-o", str(out / output), *more]) == 2
        assert told in capsys.readouterr().err
    assert not list(out.iterdir())


def test_an_entitys_mistake_is_a_wrong_label_wrong_bounds_a_miss_or_an_extra():
    gold = Span(0, 2, "A"), Span(3, 6, "B"), Span(7, 8, "C"), Span(12, 13, "E")
    predicted = (0, 2, "B"), (3, 5, "B"), (9, 10, "D"), (12, 13, "E")
    answer = Prediction("entities", entities=tuple(Entity(s, e, "", n, 1) for s, e, n in predicted))
    counts = outcomes.confusions([outcomes.Outcome(Example("", gold), answer, "span_f1")])
    assert [(c.wanted, c.given, c.other_bounds) for c in counts] == [
        ("A", "B", False), ("B", "B", True), ("C", None, False), (None, "D", False),
    ]  # fmt: skip


def test_a_long_text_is_cut_around_its_mention():
    shown = list(rendering.pieces("x" * 9000 + "Oslo" + "y" * 9000, [Span(9000, 9004, "L")], 9000))
    assert ("Oslo", "L") in shown
    assert sum(len(piece) for piece, _ in shown) == rendering.LONGEST_TEXT + 2


@pytest.mark.parametrize("values", [[0.853, 0.932], [1, 1], [0, 0], [-0.2, 0.7], [3e6, 9e6]])
def test_an_axis_takes_in_its_values_with_a_few_ticks(values):
    ticks = charts.scale("", values).ticks
    assert min(ticks) - 1e-9 <= min(values) <= max(values) <= max(ticks) + 1e-9
    assert 2 <= len(set(ticks.values())) == len(ticks) <= 7


def test_each_entity_labels_fixes_add_up_to_those_of_eval():
    gold, spurious = Span(0, 2, "A"), (Span(3, 5, "B"), Span(6, 8, "A"))

    def answer(*spans, base=None):
        entities = tuple(Entity(s.start, s.end, "", s.label, 1) for s in spans)
        return Prediction("entities", entities=entities, base=base)

    tuned = answer(gold, spurious[0], base=answer(spurious[1]))
    outcome = outcomes.Outcome(Example("", (gold,)), tuned, "span_f1")
    of_eval = metrics.changes("span_f1", [(gold,)], [outcome.before], [outcome.after])
    assert (of_eval["fixed"], of_eval["broken"]) == (1, 0)
    assert outcomes.changes_by_label([outcome]) == {("A", 1): 1}


def test_a_partly_marked_test_set_is_judged_only_where_it_is_marked(folder, report):
    texts, spans = (column[::3] for column in samples.trips())
    rows = [
        {"text": text, "entities": marks[:1], "partial": True}
        for text, marks in zip(texts, spans, strict=True)
    ]
    page = report(folder("entities"), rows)
    assert page.row("methods", "single")[0] == page.row("budgets", "none")[0] == "100.0%"
    assert [page.row("fixed", f"Base is {how}")[1][0] for how in ("right", "wrong")] == ["0", "0"]
    assert "None: every answer is right" in page.text["fixed"]
    assert {row[2] for row in page.rows["calibration"] if row[0] == "single"} == {"1.00"}
