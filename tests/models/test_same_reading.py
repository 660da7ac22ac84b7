"""A column is interpreted once: any subset of rows, in any container, gets the same predictions."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import recsys
from recsys import FFM, FM, Dataset, InputError

ROWS = 600
CONTEXT = ["price", "weight_kg", "day", "shipped", "tags", "zip"]


@pytest.fixture(scope="module")
def table():
    """Rows of which many subsets, taken by themselves, suggest another reading of some column."""
    rng = np.random.default_rng(0)
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 700, ROWS), unit="D")
    columns = {
        "user": [f"{number:03d}" for number in rng.integers(90, 120, ROWS)],
        "item": rng.integers(0, 20, ROWS) + 2**53,
        "time": rng.integers(0, 90_000, ROWS),  # in part, the numbers of a spreadsheet's days
        "price": rng.choice(["1.250", "9,99", "1.250,50", "2,500", "40"], ROWS),
        "weight_kg": rng.choice(["1,250", "9.99", "2.500"], ROWS),
        "day": days.strftime("%y-%m-%d"),
        "shipped": days.strftime("%m/%d/%Y"),
        "tags": rng.choice(["red", "blue", "red, blue", "blue, sale", "sale", "sale, red"], ROWS),
        "zip": rng.choice(["02134", "10115", "75001"], ROWS),
    }
    return pd.DataFrame(columns)


@pytest.fixture(scope="module", params=["ratings", "clicks"])
def model(request, table, tmp_path_factory):
    """A model that has been through its file."""
    outcome = np.random.default_rng(1).integers(1, 6, ROWS)
    if request.param == "ratings":
        fitted = FM(epochs=10).fit(Dataset(table.assign(rating=outcome), context=CONTEXT))
    else:
        fitted = FFM(epochs=3).fit(Dataset(table.assign(click=outcome > 3)))
    path = tmp_path_factory.mktemp("models") / "m"
    fitted.save(path)
    loaded = recsys.load_model(path)
    np.testing.assert_allclose(loaded.predict(table), fitted.predict(table), rtol=1e-3)
    return loaded


def written(rows, path, **options):
    rows.to_parquet(path) if path.suffix == ".parquet" else rows.to_csv(path, index=False, **options)
    return path


CONTAINERS = {
    "pandas": lambda rows, folder: rows,
    "objects": lambda rows, folder: rows.astype(object),
    "categories": lambda rows, folder: rows.astype("category"),
    "dict": lambda rows, folder: rows.to_dict("list"),
    "records": lambda rows, folder: rows.to_dict("records"),
    "arrow": lambda rows, folder: pa.table(rows.to_dict("list")),
    "polars": lambda rows, folder: pytest.importorskip("polars").DataFrame(rows.to_dict("list")),
    "csv": lambda rows, folder: written(rows, folder / "r.csv", sep=";"),
    "parquet": lambda rows, folder: written(rows, folder / "r.parquet"),
    "stream": lambda rows, folder: recsys.stream(written(rows, folder / "r.csv"), chunk_bytes=100),
}


@pytest.mark.parametrize("container", CONTAINERS)
@given(chosen=st.lists(st.integers(0, ROWS - 1), min_size=1, max_size=6))
def test_any_subset_in_any_container_gets_the_same_predictions(model, table, container, tmp_path, chosen):
    rows = table.iloc[chosen].reset_index(drop=True)
    predicted = model.predict(CONTAINERS[container](rows, tmp_path))
    np.testing.assert_allclose(predicted, model.predict(table)[chosen], rtol=1e-5)


def test_a_dataset_of_some_rows_is_read_as_the_model_was_trained(model, table):
    chosen = table["price"].eq("1.250") & table["time"].between(30_000, 60_000)
    data = Dataset(table[chosen])
    np.testing.assert_allclose(model.predict(data), model.predict(table)[chosen], rtol=1e-5)


def test_the_context_of_a_list_is_read_in_the_same_way(model, table):
    row = table[table["price"] == "1.250"].iloc[0]
    context = row[["time", *CONTEXT]].to_dict()
    listed = model.recommend(row["user"], candidates=[row["item"]], context=context, exclude_seen=False)
    assert listed["score"].item() == pytest.approx(model.predict(table)[row.name], rel=1e-4)


@pytest.mark.parametrize(
    ("column", "as_in_training", "otherwise"),
    [
        ("price", "9,99", "9.99"),
        ("price", "1,125", 1.125),
        ("price", "1,125", Decimal("1.125")),
        ("day", "20-09-14", "2020-09-14"),
        ("shipped", "02/01/2021", "1 Feb 2021"),
        ("zip", "02134", 2134),
    ],
)
def test_a_cell_with_one_meaning_may_be_spelt_otherwise(model, table, column, as_in_training, otherwise):
    rows = table[:3]
    expected = model.predict(rows.assign(**{column: as_in_training}))
    np.testing.assert_array_equal(model.predict(rows.assign(**{column: otherwise})), expected)


@pytest.mark.parametrize(
    ("column", "cells", "options", "as_in_training"),
    [
        ("price", ["9.99", "1.250"], {"decimal": "."}, ["9,99", "1,25"]),
        ("shipped", ["01/02/2020", "31/12/2021"], {"date_format": "%d/%m/%Y"}, ["02/01/2020", "12/31/2021"]),
    ],
)
def test_a_table_that_contradicts_the_reading_needs_the_option(model, table, column, cells, options, as_in_training):
    rows = table[:2].assign(day="2020-09-14", weight_kg=1.0, shipped="2021-01-01")
    with pytest.raises(InputError, match=f"set {next(iter(options))}"):
        model.predict(rows.assign(**{column: cells}))
    declared = Dataset(rows.assign(**{column: cells}), **options)
    np.testing.assert_array_equal(model.predict(declared), model.predict(rows.assign(**{column: as_in_training})))


@pytest.mark.parametrize("trained_on", [1_600_000_000, 1_600_000_000_000, 20200913, 44087, "2020-09-13"])
def test_a_recent_time_may_come_in_any_unit(trained_on):
    schema = Dataset({"user": 1, "item": 1, "time": trained_on}).schema
    later = {"user": 1, "item": 1, "time": [1_600_041_600, 1_600_041_600_000, 20200914, 44088]}
    assert Dataset.of_schema(later, schema).seconds.tolist() == [1_600_041_600] * 4
