from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import sparse
from sklearn.datasets import load_svmlight_file

import recsys
from recsys import FFM, FM, Dataset, InputError
from recsys.encoding.convert import convert
from recsys.io import sparse_text
from recsys.io.matrix import INDEX_MASK
from recsys.io.sparse_text import parse_block


def dense(data, width):
    X = np.zeros((len(data), width), np.float32)
    X[data.matrix.entries.row, data.matrix.keys[data.matrix.entries.column] & INDEX_MASK] = data.matrix.entries.value
    return X


def load(tmp_path, content, name="rows.txt", **options):
    (tmp_path / name).write_bytes(content.encode())
    return recsys.load(tmp_path / name, **options)


def test_libfm_text(tmp_path):
    data = load(tmp_path, "# made by hand\r\n\r\n+1 3:1.5e1 0:-.5 # note\r\n-1\tqid:4  2:1 1:0\r\n-1")
    assert data.y.tolist() == [1, 0, 0]
    assert dense(data, 4).tolist() == [[-0.5, 0, 0, 15], [0, 0, 1, 0], [0] * 4]


def test_libffm_text_groups_and_inferred_fields(tmp_path):
    data = load(tmp_path, "1 0:7:1 2:7:0.5\n0 0:8:1\n")
    assert FFM(min_count=1).fit(data).feature_names_ == ["field0=7", "field0=8", "field2=7"]
    rows = "1 0:1 2:1\n0 1:1 3:1\n0 0:1 3:1\n"
    assert FM(epochs=2).fit(load(tmp_path, rows)).features_["column"].tolist() == [
        "field0",
        "field0",
        "field1",
        "field1",
    ]
    (tmp_path / "meta").write_text("0\n5\n5\n0\n")
    assert FM(epochs=2).fit(load(tmp_path, rows, groups=tmp_path / "meta")).feature_names_ == [
        "field0=0",
        "field0=3",
        "field5=1",
        "field5=2",
    ]


def test_a_wider_or_unlabelled_file_predicts(tmp_path):
    model = FM(epochs=5).fit(load(tmp_path, "5 0:1 2:1\n1 1:1 3:1\n3 0:1 3:1\n"))
    expected = model.predict(load(tmp_path, "9 0:1 2:1\n"))
    for content in ("0:1 2:1\n", "0 0:1 2:1 2000000000:4\n"):
        (tmp_path / "new.txt").write_text(content)
        assert model.predict(tmp_path / "new.txt") == expected
    with pytest.raises(InputError, match="trained on sparse rows"):
        model.predict({"user": [1], "item": [1]})


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1 3:x", "has a value"),
        ("1 3:nan", "has a value"),
        ("1 3:1e99", "has a value"),
        ("1 3:", "has a value"),
        ("1 3:1e", "has a value"),
        ("1 -3:1", "is not index:value"),
        ("1 3", "is not index:value"),
        ("1 1:2:3", "is not index:value"),
        ("yes 3:1", "is not a target"),
        ("3:1", "no target"),
        ("1 99999999999999999999999:1", "index past"),
    ],
)
def test_a_malformed_line_is_reported_by_number(tmp_path, line, message):
    with pytest.raises(InputError, match=f"line 3: .*{message}"):
        load(tmp_path, f"1 0:1\n\n{line}\n0 1:1\n")


def test_svmlight_given_as_libffm(tmp_path):
    with pytest.raises(InputError, match="line 1: '0:1' is not field:index:value"):
        load(tmp_path, "1 0:1 4:1\n", "rows.ffm")


@given(st.floats(-1e14, 1e14), st.sampled_from(["{!r}", "{:.25f}", "{:+.17E}"]))
def test_numbers_parse_as_python_parses_them(value, layout):
    text = layout.format(value)
    assert parse_block("text", 1, text, "libfm")[0][0] == pytest.approx(float(text), rel=1e-14, abs=1e-300)


@pytest.mark.parametrize("ending", ["libfm", "libffm", "libfm.gz"])
@given(
    arrays(np.float32, (6, 5), elements=st.just(0) | st.floats(-1e6, 1e6, width=32, allow_subnormal=False)).filter(
        np.any
    )
)
def test_what_is_written_reads_back(tmp_path, ending, X):
    y = np.arange(6) % 2 if ending == "libffm" else np.arange(6) / 3
    path = tmp_path / f"rows.{ending}"
    convert(Dataset.from_sparse(sparse.csr_array(X), y, groups=[0, 0, 1, 2, 2]), path)
    data = recsys.load(path)
    np.testing.assert_array_equal(dense(data, 5), X)
    np.testing.assert_allclose(data.y, y, rtol=1e-15)


def test_scikit_learn_reads_a_converted_table_and_its_test_rows(ratings, tmp_path):
    train, test = ratings
    convert(train, tmp_path / "train.libfm", groups=tmp_path / "meta")
    convert(test, tmp_path / "test.libfm", like=train)
    groups = np.loadtxt(tmp_path / "meta", int)
    (X, y), (X_test, _) = (
        load_svmlight_file(tmp_path / name, n_features=len(groups), zero_based=True)
        for name in ("train.libfm", "test.libfm")
    )
    np.testing.assert_array_equal(y, train.y)
    np.testing.assert_allclose(X.power(2) @ np.eye(7)[groups], 1, rtol=1e-6)
    assert np.corrcoef(FM(epochs=30).fit(X, y).predict(X_test), test.y)[0, 1] > 0.4


@pytest.mark.parametrize(
    ("name", "lines"),
    [
        ("log.libfm", ["1 0:1 2:1", "1 0:1 3:1", "1 1:1 2:1"]),
        ("log.libffm", ["1 0:0:1 1:2:1", "1 0:0:1 1:3:1", "1 0:1:1 1:2:1"]),
    ],
)
def test_each_event_of_a_converted_log_has_the_target_one(name, lines, tmp_path):
    convert(Dataset(pd.DataFrame({"user": [1, 1, 2], "item": ["a", "b", "a"]})), tmp_path / name)
    assert (tmp_path / name).read_text().splitlines() == lines


@pytest.mark.parametrize(
    ("options", "out", "arguments", "message"),
    [
        ({}, "r.libffm", {}, "every target above 0 for a click, but these run from 1 to 5"),
        ({"weight": "plays"}, "r.libfm", {}, "no place for weights"),
        ({"weight": "plays", "target": False}, "r.libffm", {}, "no place for weights"),
        ({}, "r.csv", {"hash_size": 8}, "no numbered features"),
        ({}, "r.jsonl", {}, "cannot write .jsonl"),
        ({}, "r.ods", {}, "cannot write .ods"),
    ],
)
def test_convert_refuses_what_the_output_cannot_hold(options, out, arguments, message, tmp_path):
    data = Dataset({"user": [1, 2], "item": [1, 1], "rating": [1, 5], "plays": [3, 1]}, **options)
    with pytest.raises(InputError, match=message):
        convert(data, tmp_path / out, **arguments)
    assert not list(tmp_path.iterdir())


def test_a_converted_table_keeps_its_weights(tmp_path):
    convert(Dataset({"user": [1, 2], "item": [1, 1], "plays": [3, 1]}, weight="plays"), tmp_path / "r.csv")
    assert recsys.load(tmp_path / "r.csv", weight="weight").weights.tolist() == [3, 1]


@pytest.mark.parametrize("option", ["users", "items", "target", "weight", "context"])
def test_sparse_text_refuses_options_about_columns(option, tmp_path):
    with pytest.raises(InputError, match=f"libfm text.*the {option} option"):
        load(tmp_path, "1 0:1\n5 1:1\n", **{option: "anything"})


def test_sparse_text_takes_a_scale_and_is_no_table(tmp_path):
    data = load(tmp_path, "1 0:1\n-1 1:1\n", scale=(-2, 2))
    assert (data.y.tolist(), data.describe()["scale"]) == ([1, -1], [-2, 2])
    with pytest.raises(InputError, match="libfm text, and not a table"):
        Dataset(tmp_path / "rows.txt")
    with pytest.raises(InputError, match="groups option is for libFM text"):
        load(tmp_path, "user,item,rating\n1,1,5\n", groups=[0, 1])


def test_sparse_rows_cannot_be_numbered_like_a_table(ratings, tmp_path):
    with pytest.raises(InputError, match="like a table"):
        convert(load(tmp_path, "1 0:1\n0 1:1\n", "rows.libfm"), tmp_path / "out.libfm", like=ratings[0])


def test_criteo_and_avazu_are_recognised(tmp_path):
    rows = [[str(n % 2), *[str(n) if n else ""] * 13, *[f"{n % 3:08x}"] * 25, ""] for n in range(6)]
    train = load(tmp_path, "".join("\t".join(row) + "\n" for row in rows))
    assert (train.y.tolist(), train.schema.kinds("context")["I13"], train.schema.kinds("context")["C1"]) == (
        [0, 1] * 3,
        "number",
        "category",
    )
    model = FFM(epochs=1).fit(train)
    (tmp_path / "test.txt").write_text("".join("\t".join(row[1:]) + "\n" for row in rows))
    np.testing.assert_array_equal(model.predict(tmp_path / "test.txt"), model.predict(train))
    avazu = load(
        tmp_path,
        "id,click,hour,C1,banner_pos,site_id,device_ip\n14489770110436898243,1,14102923,1005,0,a,b\n7,0,14103000,1002,1,a,c\n",
        format="avazu",
    )
    assert avazu.frame["timestamp"].astype(str).tolist() == ["2014-10-29 23:00:00", "2014-10-30 00:00:00"]
    assert list(avazu.schema.left_out) == ["id"]
    assert {"timestamp.hour=23", "timestamp.weekday=2", "C1=1005"} <= set(FFM(min_count=1).fit(avazu).feature_names_)


@pytest.mark.parametrize("odd_row", [None, 0, 150, 299])
def test_values_take_no_memory_unless_one_differs_from_1(odd_row, tmp_path, monkeypatch):
    monkeypatch.setattr(sparse_text, "_CHARACTERS_PER_TASK", 200)
    X = np.eye(300, dtype=np.float32)[::-1].copy()
    if odd_row is not None:
        X[odd_row] *= 0.5
    data = load(tmp_path, "".join(f"{r % 2} {row.argmax()}:{row.max()}\n" for r, row in enumerate(X)))
    np.testing.assert_array_equal(dense(data, 300), X)
    assert data.matrix.entries.is_constant == (odd_row is None)
    part = data.take(np.array([299, 3, 150]))
    np.testing.assert_array_equal(dense(part, 300), X[[299, 3, 150]])
    assert part.matrix.entries.is_constant == (odd_row is None)


@pytest.mark.slow
@pytest.mark.parametrize("model", [FFM(reg=1e-4, epochs=2), FM(epochs=4), FM(solver="als", reg=5, epochs=2)], ids=str)
def test_values_that_take_no_memory_give_the_same_model(model, tmp_path):
    convert(recsys.synthetic_clicks(2000, 4, values=20), tmp_path / "rows.libffm")
    data = recsys.load(tmp_path / "rows.libffm")
    entries = data.matrix.entries
    written_out = Dataset.from_sparse(replace(data.matrix, entries=entries.with_values(entries.value.copy())), data.y)
    assert entries.is_constant
    assert not written_out.matrix.entries.is_constant
    expected = model.fit(written_out).predict(written_out)
    np.testing.assert_allclose(model.fit(data).predict(data), expected, atol=1e-3)
