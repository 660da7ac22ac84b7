import tracemalloc

import numpy as np
import pytest

import recsys
from recsys import FFM, FM, MF, InputError, UserKNN, evaluate
from recsys.encoding.convert import convert


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "ending"),
    [(FFM(hash_size=4096), "libffm")]
    + [(FM(solver="sgd", hash_size=4096, reg=0.3, epochs=5), ending) for ending in ("csv.gz", "libfm", "parquet")],
)
def test_a_stream_learns_as_well_as_the_loaded_file(clicks, model, ending, tmp_path):
    train, test = (tmp_path / f"{name}.{ending}" for name in ("train", "test"))
    convert(clicks[0], train)
    convert(clicks[1], test, like=clicks[0])
    types = {} if "lib" in ending else {"types": dict.fromkeys(clicks[0].feature_columns, "category")}
    loaded = evaluate(model.fit(recsys.load(train, **types)), test)["logloss"]
    model.fit(recsys.stream(train, chunk_bytes=8000, **types))
    assert evaluate(model, recsys.stream(test, chunk_bytes=2000))["logloss"] < loaded + 0.015
    np.testing.assert_array_equal(model.predict(recsys.stream(test, chunk_bytes=2000)), model.predict(test))


def test_streamed_ratings_know_the_ids_and_the_scale_of_every_chunk(ratings, tmp_path):
    train, test = ratings
    train.frame.sort_values(["rating", "user"]).to_csv(tmp_path / "r.csv", index=False)
    stream = recsys.stream(tmp_path / "r.csv", chunk_bytes=2000, items=train.items)
    model = FM(solver="sgd").fit(stream)
    assert evaluate(model, test)["cold_rows"] == 0
    assert evaluate(model, test)["rmse"] < evaluate(recsys.Baseline().fit(train), test)["rmse"] + 0.03
    assert len(model.recommend(1, exclude_seen=False)) == 10
    for refused in (lambda: model.recommend(1), lambda: MF(solver="als").fit(stream), lambda: UserKNN().fit(stream)):
        with pytest.raises(InputError, match="stream"):
            refused()


def test_a_log_sorted_by_its_target_streams_as_well_as_any(clicks, tmp_path):
    train, test = clicks
    train.frame.sort_values("click").to_csv(tmp_path / "c.csv", index=False)
    reading = {"target": "click", "types": dict.fromkeys(train.feature_columns, "category")}
    model = FFM(hash_size=4096, reg=0.002, epochs=3)
    loaded = evaluate(model.fit(recsys.load(tmp_path / "c.csv", **reading)), test)["logloss"]
    model.fit(recsys.stream(tmp_path / "c.csv", chunk_bytes=4000, **reading))
    assert evaluate(model, test)["logloss"] < loaded + 0.01


@pytest.mark.slow
def test_memory_stays_flat_as_the_file_grows(tmp_path):
    peaks = []
    for rows in (2000, 20_000, 200_000):
        convert(recsys.synthetic_clicks(rows, 10), tmp_path / "c.libffm")
        tracemalloc.start()
        FFM(epochs=1, reg=0.002, hash_size=2**14).fit(recsys.stream(tmp_path / "c.libffm", chunk_bytes=200_000))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.3 * peaks[1]
