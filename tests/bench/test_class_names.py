"""Matching a model's outputs to the data's classes."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vct107 import InputError
from vct107_bench.models.class_names import match_classes, read_classes, unnamed


@pytest.mark.parametrize(
    ("model", "data", "expected"),
    [
        (["Sports_Car", "ICE-CREAM", "straße"], ["STRASSE", "icecream", "sports car"], [2, 1, 0]),
        (["cafe\u0301", "ｃａｔ", "猫\u3000科"], ["猫科", "cat", "café"], [2, 1, 0]),
        (["tabby, tabby cat", "jay"], ["jay", "tabby_cat"], [1, 0]),
        (["a", "A"], ["A", "a"], [1, 0]),
        (["cat", "cat", "dog"], ["dog", "Cat"], [1, 1, 0]),
        (["1-10", "x"], ["11-0", "x"], [-1, 1]),
        (["LABEL_0", "LABEL_1"], ["LABEL_1", "LABEL_0", "LABEL_2"], [1, 0]),
        # Where there is a choice, nothing is chosen.
        (["Cat", "x"], ["cat", "CAT", "x"], [-1, 2]),
        (["Cardigan, corgi", "Pembroke, corgi", "x"], ["corgi", "x"], [-1, -1, 1]),
        (["ox, bull", "x"], ["ox", "bull", "x"], [-1, 2]),
        (["apple, red", "x"], ["apple, green", "x"], [-1, 1]),
        (["Cardigan, corgi", "cardigan"], ["cardigan", "x"], [-1, 0]),
    ],
)
def test_names_match_whatever_their_spelling_unless_that_leaves_a_choice(model, data, expected):
    match = match_classes(model, data)
    assert (match.index_of.tolist(), match.is_assumed) == (expected, False)


def test_the_classes_of_only_one_side_are_listed_and_outputs_of_one_name_are_summed():
    match = match_classes(["cat", "jay", "cat", "dog"], ["dog", "cat", "ox"])
    assert (match.unmatched_model, match.unmatched_data) == (["jay"], ["ox"])
    assert all(part in match.sentence for part in ("2 of the data's 3", "'ox'", "'jay'"))
    np.testing.assert_allclose(match.class_probabilities(np.array([[0.1, 0.2, 0.3, 0.4]])), [[0.4, 0.4, 0]])


@pytest.mark.parametrize(
    ("data", "expected"), [(["ox", "cat", "dog"], [1, 2, 0]), (["1", "10", "2"], [0, 2, 1])]
)
def test_a_model_without_names_is_said_to_be_taken_in_order(data, expected):
    match = match_classes(unnamed(3), data)
    assert (match.index_of.tolist(), match.is_assumed) == (expected, True)
    assert "assumed" in match.sentence


def test_no_match_is_an_error_that_says_what_to_do():
    with pytest.raises(InputError, match=r"4 outputs without names.*2 classes.*--classes"):
        match_classes(unnamed(4), ["cat", "dog"])
    with pytest.raises(InputError, match=r"'Hund', 'Katze'.*'cat', 'dog'.*--classes"):
        match_classes(["Hund", "Katze"], ["cat", "dog"])


@given(st.lists(st.text("aA _-,1", max_size=4), min_size=1, max_size=6, unique=True), st.randoms())
def test_equal_names_always_match_in_any_order(names, random):
    shuffled = random.sample(names, len(names))
    assert [names[index] for index in match_classes(shuffled, names).index_of] == shuffled


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_names_come_as_a_list_a_text_or_a_file(encoding, tmp_path):
    (file := tmp_path / "names.txt").write_bytes("tabby, cat\r\n café \r\n\r\n".encode(encoding))
    assert read_classes(file) == read_classes(str(file)) == ["tabby, cat", "café"]
    assert read_classes("0, 1") == read_classes(np.arange(2)) == ["0", "1"]
    assert len(read_classes(",".join(unnamed(1000)))) == 1000


@pytest.mark.parametrize("classes", ["names.txt", "a,,b", {"a", "b"}, {"a": 1, "b": 0}, 3, []])
def test_what_gives_no_names_in_order_is_refused(classes):
    with pytest.raises(InputError, match="classes"):
        read_classes(classes)
