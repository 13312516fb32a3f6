"""CSV and TSV files, as people save them."""

import argparse
from dataclasses import fields

import pytest

from nearfit.cli.reading import add_reading_flags, reading_options
from nearfit.core.errors import InputError
from nearfit.core.records import Schema
from nearfit.formats.readers import ReadOptions, read_examples

CLEAN = "text,label\nlate café,slow\nnever came,lost\n"
ROWS = [("late café", "slow"), ("never came", "lost")]
SAVED = {
    "clean": CLEAN,
    "byte order mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.rstrip(),
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "space after commas": CLEAN.replace(",", ", "),
    "excel's hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "empty rows": "\n" + CLEAN.replace("slow\n", "slow\n\n,\n  \n") + ",\n",
    "title": "Tickets of March,\n,\n" + CLEAN,
    "header's case and spaces": CLEAN.replace("text,label", " TEXT ,Label "),
    "trailing delimiters": CLEAN.replace("\n", ",\n"),
    "all quoted": '"text","label"\n"late café","slow"\n"never came","lost"\n',
    "columns swapped": "label,text\nslow,late café\nlost,never came\n",
    "frame's index": ",text,label\n0,late café,slow\n1,never came,lost\n",
    "other names": "id,Message,Team\n7,late café,slow\n8,never came,lost\n",
    "two files joined": "\ufefftext,label\nlate café,slow\n\ufefftext,label\nnever came,lost\n",
}


@pytest.mark.parametrize("name", ["a.csv", "A.CSV", "a.csv.gz", "a.txt"])
@pytest.mark.parametrize("form", SAVED)
def test_a_file_as_people_save_it_gives_the_clean_result(read, name, form):
    assert read(name, SAVED[form]) == ROWS


def test_a_skipped_title_is_named(read, warned):
    read("a.csv", SAVED["title"])
    assert "line 1" in warned() and "Tickets of March" in warned()


@pytest.mark.parametrize("delimiter", ",;\t")
def test_cells_are_strings_as_written(read, delimiter):
    content = "text,label\nnull,None\nNA,N/A\nnan,007\n1e3,true".replace(",", delimiter)
    assert read("a.csv", content) == [
        ("null", "None"),
        ("NA", "N/A"),
        ("nan", "007"),
        ("1e3", "true"),
    ]


@pytest.mark.parametrize("last", ['a 9" pan', 'a 9"', "a pan", '"big" pan'])
@pytest.mark.parametrize("name", ["a.tsv", "a.csv"])
def test_stray_quotes_between_tabs_never_merge_rows(read, name, last):
    rows = [('"so slow', "bad"), ("fine", "good"), (last, "good")]
    assert read(name, "text\tlabel\n" + "".join(f"{t}\t{x}\n" for t, x in rows)) == rows
    assert read(name, "label\ttext\n" + "".join(f"{x}\t{t}\n" for t, x in rows)) == rows


def test_a_tsv_that_quotes_its_cells_keeps_their_line_breaks(read):
    content = 'text\tlabel\n"two\nlines"\ta\n"a ""word"""\tb\n'
    assert read("a.tsv", content) == [("two\nlines", "a"), ('a "word"', "b")]


def test_a_tsv_cell_whose_lines_each_look_like_a_row_gets_a_warning(read, warned):
    content = 'text\tlabel\n"a\tb\nc"\tx\n'
    assert len(read("a.tsv", content)) == 2 and "--quoting csv" in warned()
    assert read("a.tsv", content, quoting="csv") == [("a\tb\nc", "x")]


def test_one_unclosed_quote_in_a_quoted_tsv_costs_no_row(read, warned):
    content = 'text\tlabel\n"a, b"\tx\n"cut off\ty\n"c, d"\tx\n"e, f"\tx\n'
    assert [text for text, _ in read("a.tsv", content)] == ["a, b", '"cut off', "c, d", "e, f"]
    assert "line 3" in warned()


def test_an_unclosed_quote_in_a_csv_is_refused_with_the_flag_that_reads_it(read, refusal):
    content = 'text,label\nfine,good\n"so slow,bad\nquick,good\n'
    message = refusal("a.csv", content)
    assert "line 3" in message and "--quoting none" in message
    assert len(read("a.csv", content, quoting="none")) == 3


@pytest.mark.parametrize("middle", ["fine", "fine, really"])
def test_csv_rows_that_two_stray_quotes_join_are_refused(read, refusal, middle):
    content = f'text,label\n"so slow,bad\n{middle},good\na 9",good\n'
    assert "line 2" in (message := refusal("a.csv", content)) and "--quoting none" in message
    assert len(read("a.csv", content, quoting="csv")) == 1
    assert "line 2" in refusal("a.csv", 'label,text\nbad,"so slow\nbad,a 9"\n')


@pytest.mark.parametrize("text", ["Hi, it broke.\n", "Hi,\nit broke", "I paid 1,000\nthanks"])
def test_a_text_of_several_lines_is_one_row(read, warned, text):
    assert read("a.csv", f'text,label\n"{text}",bug\n') == [(text, "bug")]
    assert not warned()


def test_an_unquoted_comma_is_refused_by_line(refusal):
    assert "line 3 has 3 cells" in refusal("a.csv", "text,label\na,x\nwell, no,y\n")


def test_a_first_row_that_could_be_a_header_or_data_needs_a_flag(read, refusal):
    content = "Frage,Thema\nwo ist meine Karte,Karte\n"
    assert "--no-header" in refusal("a.csv", content)
    assert len(read("a.csv", content, header=True)) == 1
    assert len(read("a.csv", content, header=False)) == 2


def test_a_first_row_whose_label_recurs_is_data(read):
    assert len(read("a.tsv", "how are you?\tquestion\nwho is it?\tquestion\nI am\tfact\n")) == 3


def test_columns_are_chosen_by_number_in_a_ragged_file(read):
    content = "news\t4.5\ta cat\ta dog\nnews\t1.0\tup\tdown\tsource\n"
    rows = read("a.csv", content, header=False, text=(3, "4"), label=2)
    assert rows == [(("a cat", "a dog"), 4.5), (("up", "down"), 1.0)]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_refused_until_it_is_named(read, refusal, encoding):
    assert "--encoding" in refusal("a.csv", CLEAN.encode(encoding))
    assert read("a.csv", CLEAN.encode(encoding), encoding=encoding) == ROWS


@pytest.mark.parametrize(
    ("content", "options", "words"),
    [
        ("", {}, "no examples"),
        ("text,label\n", {}, "no examples"),
        (CLEAN, {"text": "body"}, "no column 'body'. Its columns are 'text', 'label'"),
        (CLEAN, {"text": "label", "label": 2}, "both input and label"),
        ("text,label,label\na,x,y\n", {}, "more than one column fits"),
        ("text,team,mood\na,x,y\n", {}, "--label"),
        ("text,label\na,x\n ,y\n", {}, "line 3: the text is empty"),
        ("text1,text2,label\n,b,x\n", {}, "line 2: the text is empty"),
        ("text,label\na,x\nb,\n", {}, "line 3: the label is empty"),
        ("text,label\na,x\nb\n", {}, "line 3: there is no value for 'label'"),
        ("n,text,label\n1,a,x\n1,b,y\n", {"id": "n"}, "line 3: the id '1'"),
        (CLEAN, {"task": "topic"}, "Choose from class"),
        (CLEAN, {"encoding": "klingon"}, "unknown"),
        (b"text,label\na,x\ncaf\xe9,y\n", {}, "line 3 is not UTF-8"),
    ],
)
def test_a_bad_table_is_refused_with_its_cause(refusal, content, options, words):
    assert words in refusal("a.csv", content, **options)


def test_a_missing_or_cut_file_is_refused_by_name(file, tmp_path):
    cut = file("cut.csv.gz", CLEAN)
    cut.write_bytes(cut.read_bytes()[:-9])
    for path in (tmp_path / "gone.csv", cut, file("old.xls", "x"), file("frame.pkl", "x")):
        with pytest.raises(InputError, match=path.name):
            read_examples(path)


def test_ids_and_metadata_are_kept_and_their_columns_remembered(file):
    path = file("a.csv", "No,Body,Team,City\n007,late,slow,Oslo\n")
    schema, _ = read_examples(path, options=ReadOptions(label="team", id="no", meta="city"))
    _, (example,) = read_examples(
        file("b.csv", "city,team,body,no\nRome,lost,gone,8\n"), None, schema=schema
    )
    assert (example.input, example.target) == ("gone", "lost")
    assert (example.key, example.meta) == ("8", {"City": "Rome"})


@pytest.mark.parametrize("header", ["KEY,TEXT,LABEL,META", "Key ,Text,Label, Meta"])
def test_the_columns_key_and_meta_are_found_in_any_case(file, header):
    path = file("a.csv", header + '\nT-1,late,slow,"{""city"": ""Oslo""}"\n')
    for schema in (None, Schema("text", "class", ("text",), "label")):
        (example,) = read_examples(path, schema=schema)[1]
        assert (example.key, example.meta) == ("T-1", {"city": "Oslo"})


def test_objects_may_spell_their_key_in_different_cases():
    rows = [{"key": 1, "text": "a", "label": "x"}, {"KEY": 2, "text": "b", "label": "y"}]
    assert [example.key for example in read_examples(rows)[1]] == ["1", "2"]


def test_a_frames_index_is_not_the_remembered_first_column(read):
    schema = Schema("text", "class", ("1",), "2")
    assert read("a.csv", SAVED["frame's index"], schema) == ROWS


def test_a_file_of_another_kind_than_the_model_is_refused(refusal):
    schema = Schema("text", "class", ("text",), "label")
    assert "takes text inputs" in refusal("a.csv", "a,b,label\nx,y,z\n", schema, text=("a", "b"))


def test_every_option_has_a_flag():
    parser = argparse.ArgumentParser()
    add_reading_flags(parser, labelled=True)
    assert set(vars(parser.parse_args([]))) == {f"read_{f.name}" for f in fields(ReadOptions)}
    given = parser.parse_args(["--text", "a", "--text", "2", "--no-header", "--delimiter", "tab"])
    expected = ReadOptions(text=("a", "2"), header=False, delimiter="\t")
    assert ReadOptions(**reading_options(given)) == expected


def test_a_last_row_of_totals_is_left_out_with_a_warning(read, warned):
    assert read("a.csv", CLEAN + "total,price\n")[-1] == ("total", "price") and not warned()
    assert read("a.csv", CLEAN + "Total,2\n") == ROWS and "line 4" in warned()


def test_a_last_row_that_may_be_a_total_is_not_dropped_on_a_guess(read, refusal):
    assert read("a.csv", "text,label\nwhat I owe,7\ntotal,7\n")[-1] == ("total", "7")
    assert "line 4 looks like a total" in refusal("a.csv", "text,score\na,1.5\nb,3\nSum,4.5\n")


def test_a_whole_number_is_one_id_however_it_is_written(file, refusal):
    assert read_examples(file("a.csv", "key,text,label\n12.0,a,x\n"))[1][0].key == "12"
    assert "is also at" in refusal("a.csv", "key,text,label\n12,a,x\n12.0,b,y\n")
