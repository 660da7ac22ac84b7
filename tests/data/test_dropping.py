"""Rows are dropped only when the caller asks, and then they are counted."""

import numpy as np
import pandas as pd
import pytest

import recsys
from recsys import Baseline, Dataset, InputError

EXPORT = "user,item,rating\n1,7,4\n,7,5\n2,8,\nNULL,8,3\n2,7,99\n3,8,2\nTotal,,14\n"


@pytest.fixture
def export(tmp_path):
    (tmp_path / "r.csv").write_text(EXPORT)
    return tmp_path / "r.csv"


def test_dropped_rows_are_counted_by_their_reason(export):
    data = recsys.load(export, drop_incomplete=True, not_rated=99)
    assert data.frame.to_numpy().tolist() == [[1, 7, 4], [3, 8, 2]]
    assert data.describe()["dropped"] == {"no user": 2, "no item": 1, "not rated": 1, "no target": 1}
    assert "5 rows dropped" in str(data)


def test_every_chunk_of_a_stream_drops_them(export):
    chunks = recsys.stream(export, chunk_bytes=24, drop_incomplete=True, not_rated=99).chunks()
    assert np.concatenate([chunk.y for chunk in chunks]).tolist() == [4, 2]


@pytest.mark.parametrize("column", ["user", "item", "rating"])
def test_an_incomplete_row_is_refused_with_the_option_that_drops_it(column):
    rows = {"user": [1, 2], "item": [7, 8], "rating": [4, 5]} | {column: [3, None]}
    with pytest.raises(InputError, match=f"row 2, column '{column}'.*set drop_incomplete"):
        Dataset(rows)
    assert Dataset(rows, drop_incomplete=True).frame["user"].dtype == np.int64


@pytest.mark.parametrize("footer", ["\n(30 rows affected)\n", "Total,91\nBy admin\n", "Total,,91\n", "NULL,7,3\n"])
def test_footers_and_guests_are_refused_or_dropped(tmp_path, footer):
    path = tmp_path / "r.csv"
    path.write_text("user,item,rating\n" + "".join(f"{row},7,{row % 5 + 1}\n" for row in range(30)) + footer)
    with pytest.raises(InputError, match="set drop_incomplete"):
        recsys.load(path)
    data = recsys.load(path, drop_incomplete=True)
    assert data.frame["user"].tolist() == list(range(30))
    assert sum(data.dropped.values()) == len(footer.strip().splitlines())


def test_a_short_row_amid_the_others_is_no_footer(tmp_path):
    (tmp_path / "r.csv").write_text("user,item,rating\n1,7,4\n2,5\n3,7,4\n4,7,2\n")
    with pytest.raises(InputError, match="line 3: 2 cells"):
        recsys.load(tmp_path / "r.csv", drop_incomplete=True)


@pytest.mark.parametrize(("marker", "cell"), [(-1, "-1,0"), ("99", 99.0), ([98, "n.r."], "N.R."), (0, 0)])
def test_a_marker_matches_however_it_is_spelt(marker, cell):
    assert Dataset({"user": 1, "item": [1, 2, 3], "rating": [4, cell, 2]}, not_rated=marker).y.tolist() == [4, 2]


def test_an_error_counts_the_dropped_rows_too():
    with pytest.raises(InputError, match="row 3, column 'rating': 'good'"):
        Dataset({"user": [None, 1, 2], "item": 1, "rating": ["4", "3", "good"]}, drop_incomplete=True)


def test_a_saved_model_drops_later_ratings_but_predicts_every_row(tmp_path):
    rows = pd.DataFrame({"user": [1, 1, 2, 2], "item": [7, 8, 7, 8], "rating": [4, -1, 2, 5]})
    Baseline().fit(Dataset(rows, not_rated=-1)).save(tmp_path / "m")
    model = recsys.load_model(tmp_path / "m")
    assert recsys.evaluate(model, rows) == recsys.evaluate(model, rows.drop(1))
    assert len(model.predict(rows)) == 4


def test_score_needs_a_weight_for_each_row_that_is_kept():
    rows = pd.DataFrame({"user": [1, 1, 2, 2], "item": [7, 8, 7, 8], "rating": [4, -1, 2, 5]})
    model = Baseline().fit(Dataset(rows, not_rated=-1))
    with pytest.raises(InputError, match="there are 3 rows"):
        model.score(rows, sample_weight=np.ones(4))
    assert model.score(rows, sample_weight=np.ones(3)) == model.score(rows)
