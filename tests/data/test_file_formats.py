"""Workbooks, the layouts of published data sets, partitioned Parquet, and files that are no table at all."""

import gzip
import importlib
import pickle
import shutil
import sqlite3
import tarfile
import zipfile
from contextlib import closing
from datetime import datetime

import numpy as np
import openpyxl
import pandas as pd
import pytest
import xlwt

import recsys
from recsys import InputError
from recsys.io.tables import read_table

ROWS = pd.DataFrame(
    {
        "user": ["007", "7", "7"],
        "item": [10, 123456789012345, 10],
        "rating": [3.5, 1, 4],
        "timestamp": [datetime(2020, 2, 1), datetime(2020, 2, 14, 12, 30), datetime(2021, 1, 2)],
    }
)


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, content):
    with open(name, "wb") as file:
        file.write(content.encode() if isinstance(content, str) else content)
    return name


def frames_of(path, **options):
    """Return a file's rows as each way of reading it gives them."""
    streamed = pd.concat(chunk.frame for chunk in recsys.stream(path, chunk_bytes=40, **options).chunks())
    frames = [recsys.load(path, **options).frame, streamed]
    return frames if options else [*frames, recsys.Dataset(path).frame]


def as_ids(rows):
    """The users 7 and "7" are the same, and a chunk may give either."""
    return [[str(user), *rest] for user, *rest in rows]


def assert_rows(path, expected, **options):
    for frame in frames_of(path, **options):
        assert as_ids(frame.to_numpy(object).tolist()) == as_ids(expected)


def write_xls(name):
    book = xlwt.Workbook()
    sheet = book.add_sheet("Ratings")
    for row, cells in enumerate([list(ROWS), *ROWS.to_numpy().tolist()]):
        for column, cell in enumerate(cells):
            layout = "yyyy-mm-dd hh:mm" if isinstance(cell, datetime) else "General"
            sheet.write(row, column, cell, xlwt.easyxf(num_format_str=layout))
    book.save(name)


def test_every_kind_of_workbook_whatever_it_is_called(tmp_path):
    write_xls("r.xls")
    ROWS.to_excel("r.xlsx", index=False)
    ROWS.to_excel("r.ods", index=False)
    ROWS.set_index(["user", "item"]).to_excel("merged.xlsx", startrow=1, startcol=2)
    ROWS.to_csv("text.xls", sep="\t", index=False)
    ROWS.to_parquet("download")
    shutil.copy("r.xlsx", "workbook.csv")
    write("packed.csv", gzip.compress(ROWS.to_csv(index=False).encode()))
    with zipfile.ZipFile("r.zip", "w") as archive:
        archive.write("r.xlsx")
    for path in tmp_path.iterdir():
        assert_rows(path, ROWS.to_numpy().tolist())


def test_error_cells_are_missing_and_hidden_sheets_and_notes_do_not_count():
    book = openpyxl.Workbook()
    for row in [["user", "item", "rating", "share"], [1, 1, 4, "#DIV/0!"], [1, 2, "#N/A", 0.5]]:
        book.active.append(row)
    lookup = book.create_sheet("Lookup")
    lookup.append(["a", "b"])
    lookup.sheet_state = "hidden"
    book.create_sheet("Read me", 0).append(["Exported on Monday"])
    book.save("r.xlsx")
    assert read_table("r.xlsx")["share"].isna().tolist() == [True, False]
    with pytest.raises(InputError, match="row 2, column 'rating'"):
        recsys.load("r.xlsx")


def test_a_damaged_or_vast_workbook_is_refused(tmp_path):
    write_xls("r.xls")
    write("r.xls", (tmp_path / "r.xls").read_bytes()[:700])
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = 1
    book.save("r.xlsx")
    for name in ("r.xls", "r.xlsx"):
        with pytest.raises(InputError, match=f"cannot read {name} as a workbook"):
            recsys.load(name)


def test_atomic_files_keep_their_declared_types(tmp_path):
    (tmp_path / "ml").mkdir()
    write("ml/ml.inter", "user_id:token\titem_id:token\trating:float\ttimestamp:float\n1\t1\t4\t9\n2\t2\t3\t9\n")
    write("ml/ml.user", "user_id:token\tage:float\tgroup:token\n1\t24\t3\n2\t53\t\n")
    write("ml/ml.item", "item_id:token\tmovie_title:token_seq\tclass:token_seq\n1\tToy Story\tComedy War\n2\tUp\t\n")
    sources = [("ml/ml.inter", {"users": "ml/ml.user", "items": "ml/ml.item"}), ("ml", {})]
    for source, sides in [*sources, (shutil.make_archive("packed", "zip", ".", "ml"), {})]:
        data = recsys.load(source, **sides)
        assert data.frame.to_numpy().tolist() == [[1, 1, 4, 9], [2, 2, 3, 9]]
        assert data.schema.features["user"] == {"age": "number", "group": "category"}
        assert data.schema.features["item"] == {"movie_title": "label", "class": "multi"}
        assert data.items.iloc[0].tolist() == [1, "Toy Story", ["Comedy", "War"]]
    assert len(recsys.load("ml/ml.inter", target="rating:float")) == 2
    model = recsys.FM(epochs=2).fit(data)
    write("more.inter", "user_id:token\titem_id:token\tnote\n1\t1\ta\n2\t2\tb\n")
    np.testing.assert_array_equal(model.predict("more.inter"), model.predict(data))


FILMS = {1: "1:\n50,3,2005-09-06\n51,5,2005-05-13\n", 2: "2:\n", 30: "30:\r\n50,4,2004-01-02\r\n\r\n7,1,2004-01-03"}


def test_netflix_ratings_from_one_file_or_a_file_for_each_film(tmp_path):
    (tmp_path / "training_set").mkdir()
    for film, content in FILMS.items():
        write(f"training_set/mv_{film:07d}.txt", content)
    write("combined_data_1.txt", "".join(FILMS.values()))
    rows = [[50, 1, 3, "2005-09-06"], [51, 1, 5, "2005-05-13"], [50, 30, 4, "2004-01-02"], [7, 30, 1, "2004-01-03"]]
    for path in ("combined_data_1.txt", "training_set", "."):
        assert_rows(path, [[*row[:3], pd.Timestamp(row[3])] for row in rows])

    write("movie_titles.csv", "1,2003,Dinosaur Planet\n30,NULL,Yes, No, Maybe\n")
    data = recsys.load("combined_data_1.txt", items="movie_titles.csv")
    assert data.items["title"].tolist() == ["Dinosaur Planet", "Yes, No, Maybe"]
    model = recsys.Baseline().fit(data)
    expected = model.predict({"user": [7, 51], "item": [1, 30]})
    for content in ("1:\n7\n30:\n51\n", "1:\n7,2005-12-19\n30:\n51,2005-12-23\n"):
        np.testing.assert_array_equal(model.predict(write("probe.txt", content)), expected)
    with pytest.raises(InputError, match="line 4: '52,3' is neither"):
        recsys.load(write("cut.txt", FILMS[1] + "52,3"))


@pytest.mark.parametrize("separator", [" ", "\t", ","])
def test_a_user_and_their_items_on_each_line(separator):
    lists = {0: [0, 1, 2, 3, 4], 1: [4, 5], 2: [], 3: [1], 4: [2, 1, 2]}
    write("train.txt", "".join(separator.join(map(str, [user, *items])) + " \n" for user, items in lists.items()))
    assert_rows("train.txt", [[user, item] for user, items in lists.items() for item in items])
    model = recsys.Popular().fit("train.txt")
    assert set(model.recommend(1, exclude="train.txt", exclude_seen=False)["item"]) == {0, 1, 2, 3}
    with pytest.raises(InputError, match="line 2"):
        model.recommend(1, candidates=write("typed.txt", "0,1,2\n3,4\n5,6,7,8\n"))


def test_lists_that_could_be_a_table_need_the_format():
    write("r.txt", "".join(f"{user} 7 3\n" for user in range(20)) + "20 7\n21 7 3 1\n")
    with pytest.raises(InputError, match=r"line 21: 2 cells.*set format to adjacency"):
        recsys.load("r.txt")
    assert len(recsys.load("r.txt", format="adjacency")) == 44
    with pytest.raises(InputError, match=r"one column.*set format to adjacency"):
        recsys.load(write("r.txt", "ana up heat\nbo up\ncy up jaws heat\n"))
    assert_rows(write("r.txt", "user items\nana 007 7\n"), [["ana", "007"], ["ana", "7"]], format="adjacency")


def test_gowalla(real):
    summary = recsys.load(real("gowalla") / "train.txt").describe()
    assert (summary["task"], summary["rows"], summary["users"], summary["items"]) == ("events", 810_128, 29_858, 40_981)


@pytest.mark.parametrize("users", [["007", "7", "a/b"], ["007", "7", "8"], [7, 8, 2**60]])
def test_the_folders_of_partitioned_parquet_keep_their_ids(users):
    pd.DataFrame({"user": users, "item": 1, "rating": [1, 2, 3]}).to_parquet("parts", partition_cols=["user"])
    for frame in frames_of("parts"):
        assert frame.sort_values("rating")["user"].tolist() == users
    pytest.importorskip("dask")
    on_workers = importlib.import_module("recsys.cluster").partitioned("parts").frame.compute(scheduler="sync")
    assert on_workers.sort_values("rating")["user"].tolist() == users


def test_nested_parquet_is_read_as_json_is():
    items = pd.DataFrame({"style": [{"size": "S"}], "kinds": [[["a"], ["b"]]]}, pd.Index([10], name="item"))
    items.to_parquet("items.parquet")
    assert recsys.Dataset(ROWS, items="items.parquet").items.to_dict("records") == [
        {"item": 10, "style.size": "S", "kinds": ["a", "b"]}
    ]


def test_other_formats_are_named():
    with closing(sqlite3.connect("shop.db")) as database:
        ROWS.to_sql("ratings", database)
    ROWS.to_feather("r.data")
    np.save("r.npy", np.zeros(3))
    with tarfile.open("r.tar.gz", "w:gz") as archive:
        archive.add("r.npy")
    files = {
        "shop.db": "an SQLite database",
        "r.data": "an Arrow or Feather file",
        "r.npy": "a NumPy or SciPy file",
        "r.tar.gz": "a tar archive",
        write("r.csv", "%PDF-1.7\n1 0 obj\n"): "a PDF document",
        write("r.p.gz", gzip.compress(pickle.dumps(ROWS))): "a Python pickle",
        write("r.xls", ROWS.to_html()): "HTML or XML",
        write("r.txt", "%%MatrixMarket matrix coordinate real general\n2 2 1\n1 1 5\n"): "a Matrix Market file",
        write("r.bin", bytes(range(256))): "a binary file of unknown format",
    }
    model = recsys.Baseline().fit(ROWS)
    for name, format in files.items():
        for read in (recsys.load, recsys.Dataset, model.predict, lambda path: recsys.Dataset(ROWS, items=path)):
            with pytest.raises(InputError, match=f"{name} is {format}"):
                read(name)


@pytest.mark.parametrize(("after_user", "between"), [("\t", ","), (": ", " "), (" ", ", ")])
def test_a_user_may_be_set_off_from_their_items(tmp_path, after_user, between):
    lists = {1: [4, 5, 6], 2: [5], 3: [6, 7], 4: [4, 5, 6, 8]}
    lines = [f"{user}{after_user}{between.join(map(str, items))}" for user, items in lists.items()]
    (tmp_path / "train.txt").write_text("\n".join(lines))
    pairs = recsys.load(tmp_path / "train.txt").frame.to_numpy().tolist()
    assert pairs == [[user, item] for user, items in lists.items() for item in items]
