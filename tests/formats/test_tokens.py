"""Tables with a token in each row, and the CoNLL files of treebanks."""

import io

import pandas as pd
import pytest

from nearfit.core.records import Schema, Span
from nearfit.formats.readers import read_examples, read_inputs

SENTENCES = [("Visit New York", (Span(6, 14, "geo"),)), ('" NA , Bo', (Span(7, 9, "per"),))]
FIRST = ["Visit,VB,O", "New,NNP,B-geo", "York,NNP,I-geo"]
SECOND = ['"""",``,O', "NA,NN,O", '",",P,O', "Bo,NNP,B-per"]


def table(header, first, second, gap=""):
    """`first` and `second` give each sentence's first row a beginning, and then its others."""
    rows = [first[n > 0] + row for n, row in enumerate(FIRST)] + [""] * len(gap)
    return "\n".join([header, *rows, *(second[n > 0] + row for n, row in enumerate(SECOND))])


TABLES = {
    "numbered once": table("Sentence #,Word,POS,Tag", ("Sentence: 1,", ","), ("Sentence: 2,", ",")),
    "numbered throughout": table("sentence_id,words,pos,labels", ("0,", "0,"), ("1,", "1,")),
    "named otherwise": table("Satz,Token,POS,NER", ("s1,", "s1,"), ("s2,", "s2,")),
    "blank rows": table("token,pos,label", ("", ""), ("", ""), gap=" "),
}


@pytest.mark.parametrize("form", TABLES)
def test_tokens_in_rows_are_sentences_in_any_container(file, form):
    frame = pd.read_csv(io.StringIO(TABLES[form]), keep_default_na=False, skip_blank_lines=False)
    sheet = io.BytesIO()
    frame.to_excel(sheet, index=False)
    tabbed = "\n".join("\t".join(map(str, row)) for row in [frame.columns, *frame.to_numpy()])
    files = {"a.csv": TABLES[form], "a.xlsx": sheet.getvalue(), "a.tsv": tabbed}
    for source in (frame, *(file(name, content) for name, content in files.items())):
        schema, examples = read_examples(source)
        assert [(e.input, e.target) for e in examples] == SENTENCES
        assert [row.input for row in read_inputs(source, schema)] == [s[0] for s in SENTENCES]


def test_tokens_with_no_tags_are_sentences_to_predict(file):
    path = file("a.csv", "Sentence #,Word\n1,to\n,Oslo\n2,Hi\n")
    assert [row.input for row in read_inputs(path, Schema("text", "entities"))] == ["to Oslo", "Hi"]


def test_classes_that_look_like_tags_stay_classes(read):
    assert read("a.csv", "text,label\na fast car,B-class\nan old van,O\n")[0][1] == "B-class"
    assert read("a.csv", "word,tag\nOslo,B-LOC\nis,O\n", task="class")[0] == ("Oslo", "B-LOC")


@pytest.mark.parametrize(("name", "gap"), [("a.csv", ","), ("a.tsv", "\t")])
@pytest.mark.parametrize("header", ["word,tag\n", "text,label\n"])
def test_words_whose_classes_all_look_like_tags_need_the_task(read, refusal, name, gap, header):
    content = f"{header}zinc,S-tier\ndog,B-tier\ncat,B-tier\n".replace(",", gap)
    assert "--task class or --task entities" in refusal(name, content)
    assert read(name, content, task="class")[:2] == [("zinc", "S-tier"), ("dog", "B-tier")]
    assert [text for text, _ in read(name, content, task="entities")] == ["zinc dog cat"]
    assert read(name, f"{content}elk{gap}A-tier\n")[-1] == ("elk", "A-tier")


def test_tags_with_no_o_are_known_by_an_entity_that_goes_on(read):
    assert read("a.txt", "New B-LOC\nYork I-LOC\n") == [("New York", (Span(0, 8, "LOC"),))]


def test_a_bad_tag_is_refused_by_its_row(refusal):
    assert "line 4: 'LOC' is not" in refusal("a.csv", "word,tag\nto,O\nBo,B-PER\nOslo,LOC\n")


def treebank(*misc):
    words = zip(("1", "2-3", "2", "3", "3.1", "4"), ("ab", "zum", "zu", "dem", "x", "Dom"), misc)  # noqa: B905
    return "# a free comment\n#\n" + "".join(
        f"{n}\t{w}" + "\t_" * 7 + f"\t{m}\n" for n, w, m in words
    )


@pytest.mark.parametrize("name", ["a.conllu", "a.txt"])
@pytest.mark.parametrize("last", ["B-LOC", "name=B-LOC", "SpaceAfter=No|NE=U-LOC"])
def test_conll_u_gives_each_word_once(read, name, last):
    plain = "O" if last == "B-LOC" else "SpaceAfter=No"
    content = treebank(plain, "_", plain, "O" if last == "B-LOC" else "_", "_", last)
    assert read(name, content) == [("ab zu dem Dom", (Span(10, 13, "LOC"),))]


def test_a_treebank_with_no_entities_is_refused(refusal):
    assert "not an entity tag" in refusal("a.conllu", treebank(*"______"))


def test_of_two_columns_of_tags_the_outer_is_read(read):
    content = "#\thttp://a.example\t[2009]\n1\tUni\tB-ORG\tO\n2\tUlm\tI-ORG\tB-LOC\n3\tda\tO\tO\n"
    assert read("a.tsv", content) == [("Uni Ulm da", (Span(0, 7, "ORG"),))]
    assert read("a.tsv", content, label=4) == [("Uni Ulm da", (Span(4, 7, "LOC"),))]
    assert read("a.conll", "Uni B-NP O\nUlm I-NP B-LOC\n")[0][1] == (Span(4, 7, "LOC"),)


@pytest.mark.parametrize(
    "content",
    [
        "doc,sentence_id,n,token,label\nd1,0,0,to,O\nd1,0,1,Oslo,B-X\nd1,1,0,Hi,O\nd2,1,0,Hi,O",
        "id,token,tag\n9,to,O\n10,Oslo,B-X\n1,Hi,O\n1,Hi,O\n1,a,O\n2,b,O\n3,c,O",
        "tag,word,review_id\nO,to,a\nB-X,Oslo,a\nO,Hi,b\nO,Hi,c",
        "text,label\nto Oslo,O B-X\nHi,O\nHi,O",
        'sentence,word_labels\nto Oslo,"O,B-X"\nHi,O\nHi,O',
    ],
)
def test_sentences_are_parted_however_the_table_counts_them(read, content):
    assert read("a.csv", content)[:3] == [("to Oslo", (Span(3, 7, "X"),)), ("Hi", ()), ("Hi", ())]


def test_words_of_sentences_are_not_taken_for_examples_of_classes(read, refusal):
    content = "sentence_id,words,labels\n1,to,0\n1,Oslo,5\n"
    assert "line 2: '0' is not an entity tag" in refusal("a.csv", content)
    assert read("a.csv", content, task="class") == [("to", "0"), ("Oslo", "5")]
    assert read("a.csv", "sentence_id,sentence,word,label\n1,a bank,bank,x") == [("a bank", "x")]


def test_a_status_beside_a_token_drops_no_sentence(read):
    content = "sentence_id,word,tag,status\n1,to,O,ok\n1,Oslo,B-X,rejected\n2,Bo,B-X,ok\n"
    assert read("a.csv", content) == [("to Oslo", (Span(3, 7, "X"),)), ("Bo", (Span(0, 2, "X"),))]


@pytest.mark.parametrize(
    "content", ["to|O Oslo|NNP|B-X\n#|O\n", "# my notes\nto O\nOslo B-X\n\n# O"]
)
def test_spacys_iob_and_a_comment_in_plain_words(read, content):
    assert read("a.iob", content) == [("to Oslo", (Span(3, 7, "X"),)), ("#", ())]


def test_a_blank_row_does_not_cut_a_numbered_sentence(read):
    content = TABLES["numbered once"].replace(",New,", "\n,,,\n,New,")
    assert read("a.csv", content) == SENTENCES
