"""A model from names and a pool, on the command line."""

from tests import samples


def test_a_pool_is_given_shown_and_erased(run, encoder, tmp_path):
    texts = samples.weather()[0]
    (tmp_path / "inbox.txt").write_text("\n".join([*texts, "", texts[0]]))
    names = "--name", "rain", "--name", "sun"
    fitted = run("fit", "-o", "m", *names, "--encoder", encoder, "--pool", "inbox.txt")
    assert "The pool is used." in fitted.err
    assert f"{len(texts)} unlabelled inputs" in run("info", "m").out
    answer = run("predict", "m", "--input", "heavy rain is falling outside").out
    assert "  rain (" in answer
    assert "base model" not in answer  # It has seen no example.
    assert "1 input of the pool" in run("remove", "m", "--text", texts[0]).err
    run("refit", "m", "--no-pool")
    assert "pool" not in run("info", "m").out
