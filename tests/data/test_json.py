"""JSON lines and JSON documents, as services and pandas write them."""

import gzip
import json

import numpy as np
import pandas as pd
import pytest

import recsys
from recsys import InputError
from recsys.io.tables import json_files, read_table, table_chunks

ROWS = pd.DataFrame({"user": ["007", "7", "Zoë"], "item": [2**60 + 1, 2**60, 3], "rating": [3.5, 1.0, 4.0]})
RECORDS = ROWS.to_dict("records")


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def read(tmp_path, content, name="r.json"):
    (tmp_path / name).write_text(content, "utf-8")
    return read_table(tmp_path / name)


def cells(frame):
    return frame.astype(object).where(frame.notna(), None).to_dict("list")


FORMS = {
    "lines": lines(RECORDS),
    "lines from windows": "\ufeff\n" + lines(RECORDS).replace("\n", "\r\n\r\n"),
    "lines of python": "".join(f"{record!r}\n" for record in RECORDS),
    "indented objects": "".join(json.dumps(record, indent=2) + "\n" for record in RECORDS),
    "array": json.dumps(RECORDS),
    "indented array": json.dumps(RECORDS, indent=2),
    "wrapped": json.dumps({"count": 3, "next": None, "results": RECORDS}),
    "lists": json.dumps(ROWS.to_dict("list")),
    "arrays": json.dumps([list(ROWS), *(list(record.values()) for record in RECORDS)]),
    **{f"pandas, {orient}": ROWS.to_json(orient=orient) for orient in ("columns", "index", "split", "table", "values")},
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_rows(form, tmp_path):
    (tmp_path / "r.json").write_bytes(FORMS[form].encode())
    (tmp_path / "r.jsonl.gz").write_bytes(gzip.compress(FORMS[form].encode()))
    for path in tmp_path.iterdir():
        for data in (recsys.load(path), recsys.Dataset(path), next(recsys.stream(path).chunks())):
            assert data.frame.to_dict("records") == RECORDS


def test_json_is_known_by_its_content_and_may_be_one_row(tmp_path):
    assert read(tmp_path, lines(RECORDS), "export.txt").to_dict("records") == RECORDS
    assert cells(read(tmp_path, lines([RECORDS[0] | {"images": [{"url": "x"}]}])))["user"] == ["007"]


@pytest.mark.parametrize("sample", [1, 1000], ids=["by python", "by arrow"])
def test_nested_and_ragged_fields(sample, tmp_path, monkeypatch):
    monkeypatch.setattr(json_files, "SAMPLE_RECORDS", sample)
    records = [
        {"asin": "2020-01-01"},
        {"asin": "b", "style": {"Format": "CD", "size": {"cm": 12}}, "categories": [["Music", "Pop"], ["Sale"]]},
        {"asin": "c", "style": None, "categories": [], "images": [{"url": "x"}], "new": True},
    ]
    assert cells(read(tmp_path, lines(records))) == {
        "asin": ["2020-01-01", "b", "c"],
        "style.Format": [None, "CD", None],
        "style.size.cm": [None, 12, None],
        "categories": [None, ["Music", "Pop", "Sale"], []],
        "images": [None, None, '[{"url": "x"}]'],
        "new": [None, None, True],
    }


def test_fields_that_change_type_or_overflow(tmp_path):
    records = [
        {"id": 2**64 + 1, "price": 9.5, "rank": ["1 in Toys"], "text": "cut \ud83d", "gap": 2**60 + 1},
        {"id": 2**64, "price": "from 3", "rank": "2 in Toys", "text": "ok"},
    ]
    assert cells(read(tmp_path, lines(records))) == {
        "id": [str(2**64 + 1), str(2**64)],
        "price": ["9.5", "from 3"],
        "rank": [["1 in Toys"], "2 in Toys"],
        "text": ["cut ?", "ok"],
        "gap": [2**60 + 1, None],
    }


def test_a_free_form_map_stays_one_column(tmp_path):
    frame = read(tmp_path, lines({"item": number, "details": {f"key {number}": 1}} for number in range(2000)))
    assert frame.iloc[0].tolist() == [0, '{"key 0": 1}']


def test_every_chunk_has_the_columns_of_the_whole_file(tmp_path, monkeypatch):
    records = [{"user": 2**60 + number, "item": 1, "rating": 4} for number in range(1500)]
    records += [{"item": 2, "vote": 2**60 + 1, "user": 5, "rating": 3.5}]
    monkeypatch.setattr("recsys.io.text.CHUNK_CHARACTERS", 20_000)
    whole = read(tmp_path, lines(records))
    assert whole.iloc[-2:].astype(object).to_numpy().tolist() == [[2**60 + 1499, 1, 4, pd.NA], [5, 2, 3.5, 2**60 + 1]]
    chunks = list(table_chunks(tmp_path / "r.json", size=20_000))
    assert {tuple(chunk.columns) for chunk in chunks} == {("user", "item", "rating", "vote")}
    assert pd.concat(chunks)["user"].tolist() == whole["user"].tolist()


def test_reviews_and_their_products_train_and_predict(tmp_path):
    reviews = [
        {
            "reviewerID": f"R{n % 9}",
            "asin": f"B{n % 7}",
            "helpful": [0, 1],
            "overall": 1.0 + n % 5,
            "unixReviewTime": 10**9 + n,
        }
        for n in range(60)
    ]
    products = [{"asin": f"B{n}", "title": f"Toy {n}", "categories": [["Toys", f"Kind {n % 2}"]]} for n in range(7)]
    (tmp_path / "reviews.json").write_text(lines(reviews))
    (tmp_path / "meta.json").write_text(lines(products))
    (tmp_path / "stock.json").write_text('["B1", "B2"]')
    data = recsys.load(tmp_path / "reviews.json", items=tmp_path / "meta.json")
    assert data.schema.features["item"] == {"title": "label", "categories": "multi"}
    model = recsys.FM(epochs=3).fit(data)
    np.testing.assert_array_equal(model.predict(tmp_path / "reviews.json"), model.predict(data))
    assert set(model.recommend("R1", candidates=tmp_path / "stock.json", exclude_seen=False)["item"]) == {"B1", "B2"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lines(RECORDS) + '{"user": "a", "it', "line 4: not valid JSON"),
        (lines(RECORDS * 400) + "null\n" + lines(RECORDS), "line 1201: not a JSON object"),
        ('[\n{"user": 1},\n{"user": }\n]', "line 3: not valid JSON"),
        ("{'user': print(1)}\n", "line 1: not valid JSON"),
        ("[" * 100_000, "line 1: not valid JSON"),
        ("[]", "holds no table"),
        ("[[1, 2, 3], [1, 2]]", "row 2 has 2 cells"),
        (json.dumps({"train": RECORDS, "test": RECORDS}), r"several \(train, test\)"),
        ('{"1": [2, 3], "2": [3]}', "keys are not the names of columns"),
        (lines({f"key {number}": 1} for number in range(2000)), "more than 1,024 different fields"),
    ],
    ids=range(10),
)
def test_json_that_is_no_table_says_why(content, message, tmp_path):
    with pytest.raises(InputError, match=f"r.json.*{message}"):
        read(tmp_path, content)
