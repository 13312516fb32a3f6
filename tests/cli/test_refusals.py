"""Bad input gets one message and exit status 2, and changes nothing."""

import shlex

import pytest

FILES = {
    "empty.csv": "",
    "header.csv": "text,label\n",
    "good.csv": "text,label\nhail,rain\n",
    "torn.jsonl": '{"text": "hail", "label": "rain"}\n{"text": "mi',
    "tags.conll": "Oslo B-LOC\nis X-Y-\n",
}
REFUSED = {
    "fit -o new": "nothing to fit",
    "fit missing.csv -o new": "missing.csv",
    "fit empty.csv -o new": "empty.csv",
    "fit header.csv -o new": "header.csv",
    "fit good.csv -o new --text body": "body",
    "fit good.csv -o new --task poetry": "poetry",
    "fit good.csv -o new --epochs 0": "epochs",
    "fit good.csv -o new --encoder ./notes": "notes",
    "fit tags.conll -o new": "line 2",
    "fit good.csv -o model": "--force",
    "fit good.csv -o notes --force": "holds other files",
    "fit good.csv -o good.csv --force": "is a file",
    "info missing": "no such folder",
    "info notes": "not a nearfit model",
    "info good.csv": "not a nearfit model",
    "export notes": "not a nearfit model",
    "export model -o out.pdf": "out.pdf",
    "export model -o out.conll": "entities",
    "predict notes --input hail": "not a nearfit model",
    "predict model missing.txt": "missing.txt",
    "predict model good.csv --input hail": "not both",
    "predict model --input hail --budget soon": "50ms",
    "predict model --input hail --k 0": "k is 0",
    "add model torn.jsonl": "line 2",
    "add missing good.csv": "no such folder",
    "remove model": "Give the ids",
    "remove model 1 999": "999",
    "remove model 99999999999999999999999": "No example has the id",
    "remove model --key T-1": "T-1",
    "eval model good.csv --methods base,best": "best",
    "eval model good.csv --limit 0": "limit",
    "labels rename model rian wet": "Did you mean 'rain'",
    "labels rename model rain sun": "labels merge",
    "labels add model ' '": "not empty",
    "refit model --roll-back": "no earlier base",
    "tune model --dev good.csv": "dev examples",
    "tune model --seed -1": "seed is -1",
    "check model --limit 0": "limit",
}


def files_in(folder):
    found = (file for file in folder.rglob("*") if file.suffix != ".safetensors")
    return {file: file.is_file() and file.read_bytes() for file in found if file.name != ".lock"}


@pytest.mark.parametrize("command", REFUSED)
def test_bad_input_gets_one_message_and_changes_nothing(run, model, tmp_path, command):
    for name, content in FILES.items():
        (tmp_path / name).write_text(content)
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes" / "todo.txt").write_text("buy milk")
    before = files_in(tmp_path)

    result = run(*shlex.split(command), status=2)
    (message,) = [line for line in result.err.splitlines() if line.startswith("nearfit: ")]
    assert REFUSED[command] in message
    assert result.err.endswith(message + "\n")
    assert result.out == ""
    assert files_in(tmp_path) == before


@pytest.mark.parametrize("command", ["", "fly", "fit good.csv", "remove model one"])
def test_a_misspelt_command_gets_its_usage(run, command):
    assert run(*command.split(), status=2).err.startswith("usage: nearfit")


def test_fit_replaces_a_model_when_it_is_asked_to(run, model, table, encoder):
    run("fit", table(("hail", "ice")), "-o", model, "--encoder", encoder, "--force")
    assert run("info", model, "--json").json["labels"] == {"ice": 1}


@pytest.mark.parametrize("command", ["fit rows.csv -o model --force", "refit model"])
def test_ctrl_c_while_writing_leaves_the_model_as_it_was(
    run, model, table, encoder, monkeypatch, command
):
    def interrupt(folder):
        raise KeyboardInterrupt

    table(("hail", "ice"))
    before = files_in(model)
    monkeypatch.setattr("nearfit.store.folder.flush_tree", interrupt)
    result = run(*command.split(), "--encoder", encoder, status=130)
    assert result.err.endswith("nearfit: interrupted\n")
    assert files_in(model) == before
