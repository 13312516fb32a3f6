"""Lists of names, and the files that only look like one."""

import pytest

from nearfit import InputError
from nearfit.core.records import Partial, Span
from nearfit.formats.readers import ReadOptions, read_examples


@pytest.fixture
def read(tmp_path):
    def examples(source, task="entities"):
        if isinstance(source, str):
            (path := tmp_path / "rows.csv").write_text(source, encoding="utf-8")
            source = path
        return read_examples(source, None, ReadOptions(task=task))[1]

    return examples


@pytest.mark.parametrize(
    "source",
    [
        "name,type\nAnna Lee,PERSON\nchess,TOPIC\n",
        "Text;Label\nAnna Lee;PERSON\n\nchess; TOPIC\n",
        {"PERSON": ["Anna Lee"], "TOPIC": ["chess"]},
    ],
)
def test_each_name_is_one_entity(read, source):
    assert [(example.input, example.target) for example in read(source)] == [
        ("Anna Lee", (Span(0, 8, "PERSON"),)),
        ("chess", (Span(0, 5, "TOPIC"),)),
    ]


@pytest.mark.parametrize(
    "source",
    [
        'text,label\nTo Oslo,"[[3, 7, ""LOC""]]"\nThanks a lot,none\n',
        "text,entities\nThanks,none\nIn Rome,Rome\n",
        "text,label\nMy order still has not arrived,delivery\nI was charged twice,billing\n",
    ],
)
def test_a_word_in_place_of_spans_is_refused(read, source):
    with pytest.raises(InputError, match=r"rows.csv, line \d: the entities should be a list"):
        read(source)


def test_a_column_named_partial_means_that_only_for_entities(read):
    classes = read("text,partial\nit rains,yes\nit is dry,no\n", task=None)
    assert [example.target for example in classes] == ["yes", "no"]
    content = "text,entities,partial\nit rains,[],Yes\nit is dry,[],{}\n"
    assert [isinstance(e.target, Partial) for e in read(content.format(""))] == [True, False]
    with pytest.raises(InputError, match="line 3: 'partial' is 'half'"):
        read(content.format("half"))
