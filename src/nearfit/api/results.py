"""What the calls in Python give: plain lists and dictionaries, that also show themselves."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from nearfit.core import markup
from nearfit.core.errors import require
from nearfit.core.predictions import Pick, Prediction
from nearfit.core.records import TARGET_FIELDS, Example, Input, Task, input_json, target_value

if TYPE_CHECKING:
    from pandas import DataFrame

LINES, ROWS = 5, 20  # that a `repr` shows, and a notebook
Row = TypeVar("Row", Prediction, Pick)


def index_of(*sources: Any, rows: int) -> Any:
    """Give the index of the first that is a frame or one of its columns, for the rows read."""
    for frame in (source for source in sources if hasattr(source, "isna")):
        if len(read := frame if len(frame) == rows else frame.dropna(how="all")) == rows:
            return read.index
    return None


def _frame(columns: Mapping[str, Sequence[Any]], index: Any) -> "DataFrame":
    frame = require("pandas", "pandas", "Making a frame").DataFrame(columns)
    return frame if index is None else frame.set_axis(index)


def _shown(value: Input) -> str:
    return " | ".join(map(str, input_json(value).values()))


class Added(list[int]):
    """The ids of the examples that `add` was given, in order."""

    def __init__(self, ids: Iterable[int] = (), reply: Mapping[str, Any] | None = None) -> None:
        super().__init__(ids)
        reply = reply or {}
        self.change: int | None = reply.get("change")  # None if nothing was new
        self.added: int = reply.get("added", 0)
        self.updated: int = reply.get("updated", 0)
        # Each with the known labels that it resembles.
        self.new_labels: dict[str, list[str]] = reply.get("new_labels", {})


class _Listed(list[Row]):
    def __repr__(self) -> str:
        more = f",\n ... and {len(self) - LINES:,} more" if len(self) > LINES else ""
        return "[" + ",\n ".join(map(repr, self[:LINES])) + f"{more}]"

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(repr(self))  # IPython would list them all, as it does for any list.

    def _repr_html_(self) -> str:
        rows = (item.shown() for item in self[:ROWS])
        caption = f"The first {ROWS} of {len(self):,}" * (len(self) > ROWS)
        return markup.table(self[0].SHOWN if self else (), rows, caption)


class Predictions(_Listed[Prediction]):
    """An answer for each input, in order."""

    def __init__(
        self,
        answers: Iterable[Prediction] = (),
        empty: Prediction | None = None,
        index: Any = None,
        extra: Sequence[str] = (),
    ) -> None:
        super().__init__(answers)
        self._empty, self._extra = empty or Prediction("class"), extra
        # The list may be sorted or cut, and each answer must then keep its own row.
        self._index = index
        self._given = [] if self._index is None else list(self)

    def to_pandas(self) -> "DataFrame":
        """Give the columns that `nearfit predict -o` adds, under the index of the inputs."""
        index = self._index
        if index is not None and self != self._given:
            rows = {id(answer): row for row, answer in enumerate(self._given)}
            known = all(id(answer) in rows for answer in self)
            index = index[[rows[id(answer)] for answer in self]] if known else None
        cells = [answer.cells(self._extra) for answer in self]
        names = self._empty.cells(self._extra)
        return _frame({name: [row[name] for row in cells] for name in names}, index)


class Picks(_Listed[Pick]):
    """The inputs to label next, the most useful first."""

    def __init__(self, picks: Iterable[Pick] = (), index: Any = None) -> None:
        super().__init__(picks)
        self._index = index

    def to_pandas(self) -> "DataFrame":
        """Give a row for each pick, under its index in the pool."""
        rows, cells = [pick.row for pick in self], [pick.cells() for pick in self]
        columns = {"input": [_shown(pick.input) for pick in self]}
        columns |= {name: [pick[name] for pick in cells] for name in (cells[0] if cells else ())}
        return _frame(columns, rows if self._index is None else self._index[rows])


class Evaluation(dict[str, Any]):
    """Each method's figures, under "methods"; or each output's evaluation, under "targets"."""

    def __init__(
        self,
        summary: Mapping[str, Any],
        inputs: Sequence[Input],
        columns: Mapping[str, Sequence[Any]],
    ) -> None:
        super().__init__(summary)
        self.index: Any = None
        self._inputs, self._columns = inputs, columns

    @classmethod
    def of_one(
        cls,
        summary: Mapping[str, Any],
        task: Task,
        examples: Sequence[Example],
        answers: Mapping[str, Sequence[Prediction]],
    ) -> "Evaluation":
        columns = {TARGET_FIELDS[task]: [target_value(task, e.target) for e in examples]}
        for method, given in answers.items():
            columns[method] = [target_value(task, answer.target) for answer in given]
            columns[f"{method}_confidence"] = [answer.score for answer in given]
        return cls(summary, [example.input for example in examples], columns)

    @classmethod
    def of_several(cls, parts: Mapping[str, "Evaluation"], inputs: Sequence[Input]) -> "Evaluation":
        """Each part's index has its places among the inputs."""
        columns = {}
        for name, part in parts.items():
            for place, (column, cells) in enumerate(part._columns.items()):
                by_row = dict(zip(part.index, cells, strict=True))
                columns[f"{name}_{column}" if place else name] = [
                    *map(by_row.get, range(len(inputs)))
                ]
        gates = [part["passed"] for part in parts.values() if "passed" in part]
        passed = {"passed": all(gates)} if gates else {}
        return cls({"inputs": len(inputs), "targets": dict(parts)} | passed, inputs, columns)

    def stand_for(self, rows: Sequence[int], index: Any = None) -> None:
        """Say at which rows its inputs stand in some larger data, which may have an index."""
        for changed in self.get("against", {}).get("changed", ()):
            changed["row"] = rows[changed["row"] - 1] + 1
        for part in self.get("targets", {}).values():
            for changed in part.get("against", {}).get("changed", ()):
                changed["row"] = rows[changed["row"] - 1] + 1
            theirs = [rows[place] for place in part.index]
            part.index = theirs if index is None else index[theirs]
        self.index = rows if index is None else index[rows]

    def to_pandas(self) -> "DataFrame":
        """Give a row for each input, under its index: its label, and what each method said."""
        return _frame({"input": [*map(_shown, self._inputs)], **self._columns}, self.index)

    def _scores(self) -> str:
        if "targets" in self:
            return "; ".join(f"{name}, {part._scores()}" for name, part in self["targets"].items())
        scores = ((name, row["score"]) for name, row in self["methods"].items())
        shown = (f"{name} {'undefined' if s is None else f'{s:.4f}'}" for name, s in scores)
        return f"{self['metric']}: {', '.join(shown)}"

    def __repr__(self) -> str:
        return f"<Evaluation on {self['inputs']:,} inputs, {self._scores()}>"

    _repr_pretty_ = _Listed._repr_pretty_

    def _repr_html_(self, title: str = "") -> str:
        if "targets" in self:
            return "".join(p._repr_html_(f"{name}: ") for name, p in self["targets"].items())
        names = "score", "gain", "fixed", "broken", "ms_per_input"
        rows = ([method, *map(row.get, names)] for method, row in self["methods"].items())
        header = "method", self["metric"], *names[1:]
        return markup.table(header, rows, f"{title}{self['inputs']:,} inputs")
