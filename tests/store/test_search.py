import pytest

from nearfit.core.records import Example, Schema
from nearfit.store.folder import Folder


@pytest.mark.parametrize("words", ["FERMÉE", "école", "москва", "OUVERTE"])
def test_a_search_of_the_examples_ignores_case_in_any_script(words):
    with Folder.scratch(Schema("text", "class")).writing() as store:
        store.add([Example("École fermée, Москва ouverte", "a"), Example("other", "a")])
        total, found = store.search(words, None, 0, 10)
    assert (total, [example.id for example in found]) == (1, [1])
