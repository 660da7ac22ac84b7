"""Datasets and models display as HTML that holds the right values, and in which users' text stays text."""

from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array

import recsys
from recsys.data.schema import Task
from recsys.models.names import MODELS

MARKUP = '<script>alert("&")</script>'


def page(shown):
    """Parse the HTML strictly, so that an unescaped character or an unclosed tag fails."""
    return ElementTree.fromstring(shown._repr_html_())


def rows(shown):
    return [["".join(cell.itertext()) for cell in row] for row in page(shown).iter("tr")]


def heading(shown):
    return "".join(page(shown)[0].itertext())


def test_a_dataset_shows_its_counts_first_rows_and_columns():
    frame = {"userId": [10001, 10001, 2], "item": ["a", "b", "a"], "stars": [5, 2, -1], "note": ["x", "y", "z"]}
    items = pd.DataFrame({"item": ["a", "b"], "genres": [["war", "epic"], []], "year": pd.array([1999, None])})
    data = recsys.Dataset(frame, items=items, not_rated=-1, name="films")
    assert heading(data) == "Dataset films 2 rows, 1 user, 2 items"
    for expected in (
        ["ratings", "2 to 5, with a mean of 3.5"],
        ["dropped", "1 row (not rated)"],
        ["10001", "b", "2.0"],
        ["rows", "userId", "user"],
        ["rows", "note", "left out: not named as context"],
        ["items", "genres", "multi"],
        ["a", "['war', 'epic']", "1999"],
        ["b", "[]", ""],
    ):
        assert expected in rows(data)


def test_other_kinds_of_data(tags):
    matrix = csr_array(np.eye(4))
    assert ["positive", "25% of the rows"] in rows(recsys.Dataset.from_sparse(matrix, [0, 0, 0, 1]))
    assert heading(recsys.Dataset.from_sparse(matrix)) == "Dataset matrix 4 rows, 4 features"
    assert ["task", "tags"] in rows(tags[0])
    assert "0 rows" in heading(recsys.synthetic(20, 20, 100).take([]))


def test_the_display_of_a_large_table_is_small():
    columns = {f"c{number}": ["x" * 1000, "y"] * 50 for number in range(150)}
    data = recsys.Dataset(columns | {"click": [0, 0, 1, 1] * 25})
    assert len(data._repr_html_()) < 70_000
    assert [each.text for each in page(data).iter("p")] == ["and 131 more columns", "and 51 more columns"]


def test_users_text_stays_text():
    frame = {"user": [MARKUP, "b"] * 2, "item": ["a", "a", "b", "b"], "rating": [1, 2, 4, 3], MARKUP: ["$x$"] * 4}
    data = recsys.Dataset(frame, context=[MARKUP], name=MARKUP)
    for shown in (data, recsys.FM(epochs=5).fit(data), recsys.FM(solver=MARKUP)):
        assert not list(page(shown).iter("script"))
        assert MARKUP in "".join(page(shown).itertext())
        assert "mathjax_ignore" in page(shown).get("class")


def test_a_model_shows_its_settings_and_what_it_learned(ratings):
    model = recsys.FM(solver="als", reg=2.5, epochs=2)
    assert heading(model) == "FM(epochs=2, reg=2.5, solver='als') not fitted"
    assert [row[:2] for row in rows(model)[1:5]] == [
        ["epochs", "2"],
        ["reg", "2.5"],
        ["solver", "'als'"],
        ["seed", "0"],
    ]

    facts = dict(row for row in rows(model.fit(ratings[0])) if len(row) == 2)
    assert (facts["users"], facts["items"], facts["scale"]) == ("80", "60", "1 to 5")
    assert set(facts["features"].split(", ")) == {"age", "group", "genres", "year", "device"}
    assert "rank=32, epochs=2" in facts["chosen"]


@pytest.mark.parametrize("name", MODELS)
def test_every_model_displays(name, ratings, tags):
    model = MODELS[name]()
    assert heading(model) == f"{type(model).__name__}() not fitted"
    if "epochs" in model.settings:
        model.set_params(epochs=5)
    data = tags[0] if Task.TAGS in model.tasks else ratings[0]
    assert ["users", str(data.frame["user"].nunique())] in rows(model.fit(data))
