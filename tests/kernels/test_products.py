"""The kernels behind Recommender, against plain NumPy."""

import numpy as np
import pytest

from recsys.kernels.products import add_gram
from recsys.kernels.sequences import add_order_moments, window_similarities
from recsys.models.ranking.recommender.evidence import DenseDots, Found, OfSquares, SparseDots
from recsys.models.ranking.recommender.log import Table
from recsys.models.ranking.recommender.products import (
    Product,
    column_sums,
    entries,
    gram_times_dense,
    largest,
    last_entries,
    row_sums,
    times_dense,
)
from recsys.sparse import Sparse


def sparse(dense):
    row, column = np.nonzero(dense)
    return Sparse.of_pairs(row, column, dense[row, column], dense.shape)


def random_matrix(rng, rows, columns, density):
    return (rng.random((rows, columns)) * (rng.random((rows, columns)) < density)).astype(np.float32)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_chosen_entries_of_products(rng):
    left, right = random_matrix(rng, 9, 20, 0.3), random_matrix(rng, 20, 50, 0.3)
    wanted = rng.integers(0, 50, (9, 12), dtype=np.int32)
    expected = np.take_along_axis(left @ right, wanted, axis=1)
    assert Product(sparse(left), sparse(right), 50).at(wanted) == pytest.approx(expected, abs=1e-5)
    of_squares = np.take_along_axis(left @ right**2, wanted, axis=1)
    assert OfSquares(Product(sparse(left), sparse(right), 50)).at(wanted) == pytest.approx(of_squares, abs=1e-5)
    assert SparseDots(sparse(left), Table(sparse(right.T), 20)).at(wanted) == pytest.approx(expected, abs=1e-5)
    assert DenseDots(left, right.T.copy()).at(wanted) == pytest.approx(expected, abs=1e-5)
    assert times_dense(sparse(left), right, 7) == pytest.approx(left @ right[:, :7], abs=1e-5)


@pytest.mark.parametrize("count", [1, 10, 400])
def test_largest_entries_of_a_product(rng, count):
    left, right = random_matrix(rng, 9, 20, 0.3), random_matrix(rng, 20, 300, 0.2)
    left[3] = 0
    scale, excluded = random_matrix(rng, 1, 300, 0.8)[0], random_matrix(rng, 9, 300, 0.1)
    found = Product(sparse(left), sparse(right), 300).best(count, scale, sparse(excluded))
    for row, values in enumerate(left @ right * scale * (excluded == 0)):
        expected = np.argsort(-values)[: min(count, np.count_nonzero(values))]
        assert found.span(slice(row, row + 1)).column.tolist() == expected.tolist()
        assert found.span(slice(row, row + 1)).value == pytest.approx(values[expected], abs=1e-5)


def test_largest_entries_of_a_matrix():
    found = largest(sparse(np.array([[0, 1, 3, 2], [0, 0, 0, 0], [5, 0, 0, 0]], np.float32)), 2)
    assert (found.indptr.tolist(), found.column.tolist(), found.value.tolist()) == ([0, 2, 2, 3], [2, 3, 0], [3, 2, 5])


@pytest.mark.parametrize("count", [1, 7, 300, 4999])
def test_ties_among_the_largest_go_to_the_lower_column(rng, count):
    values = np.float32(1) + rng.integers(0, 3, 5000).astype(np.float32) * np.finfo(np.float32).eps
    shuffled = rng.permutation(5000).astype(np.int32)
    found = entries(Sparse(np.array([0, 5000]), shuffled, values[shuffled]), 5000).best(count)
    assert found.column.tolist() == np.argsort(-values, kind="stable")[:count].tolist()


def test_largest_entries_of_more_rows_than_are_held_at_once(rng):
    matrix, excluded = random_matrix(rng, 2500, 6, 1), random_matrix(rng, 2500, 6, 0.2)
    found = entries(sparse(matrix), 6).best(1, excluded=sparse(excluded))
    expected = (matrix * (excluded == 0)).max(axis=1)
    assert found.value.tolist() == expected[expected > 0].tolist()


def test_items_found_ahead_serve_only_the_same_terms():
    product = entries(sparse(np.array([[4, 3, 2, 1]], np.float32)), 4)
    first, second, everything = Sparse.single(np.array([0])), Sparse.single(np.array([1])), np.ones(4)
    found = Found(product, 2, first)
    assert found.best(2, everything, first) is found.items
    assert found.items.column.tolist() == [1, 2]
    assert found.best(3, everything, first).column.tolist() == [1, 2, 3]
    assert found.best(2, everything, second).column.tolist() == [0, 2]
    assert found.best(2, np.array([1, 1, 0, 1]), first).column.tolist() == [1, 3]


def test_sums_and_last_entries_of_rows_that_may_be_empty():
    matrix = sparse(np.array([[0, 0, 0], [1, 2, 4], [0, 0, 0], [0, 8, 0], [0, 0, 0]], np.float32))
    assert row_sums(matrix).tolist() == [0, 7, 0, 8, 0]
    assert row_sums(last_entries(matrix, 2)).tolist() == [0, 6, 0, 8, 0]
    assert row_sums(Sparse.empty(2)).tolist() == [0, 0]


def test_sums_of_more_entries_than_are_held_at_once(rng):
    column, values = rng.integers(0, 5, 1_200_000, dtype=np.int32), rng.random(1_200_000)
    assert column_sums(column, values, 6) == pytest.approx(np.bincount(column, values, 6))


def test_gram_matrix_times_vectors(rng):
    matrix, vectors = random_matrix(rng, 30, 8, 0.4), random_matrix(rng, 8, 5, 1)
    assert gram_times_dense(sparse(matrix), vectors[:, 1:]) == pytest.approx(matrix.T @ matrix @ vectors[:, 1:])


def test_gram_matrix(rng):
    matrix, gram = random_matrix(rng, 30, 8, 0.4), np.zeros((8, 8), np.float32)
    add_gram(sparse(matrix), gram)
    assert gram == pytest.approx(matrix.T @ matrix, abs=1e-5)


def test_moments_of_the_regression_on_decayed_histories(rng):
    indptr, item = np.array([0, 9, 9, 10, 25]), rng.integers(0, 6, 25, dtype=np.int32)
    gram, cross = np.zeros((2, 6, 6))
    for events in np.split(item, indptr[1:-1]):
        history = np.zeros(6)
        for one_hot in np.eye(6)[events]:
            gram += np.outer(history, history)
            cross += np.outer(one_hot, history)
            history = 0.8 * history + one_hot

    found_half, found_cross = np.zeros((2, 6, 6), np.float32)
    add_order_moments(indptr, item, 0.8 ** np.arange(20, dtype=np.float32), found_half, found_cross)
    assert found_half + found_half.T == pytest.approx(gram, abs=1e-4)
    assert found_cross == pytest.approx(cross, abs=1e-4)


def test_a_window_stops_at_the_ends_of_its_history():
    user, item = np.array([0, 0, 0, 1, 1], np.int32), np.array([0, 1, 2, 0, 2], np.int32)
    latest = sparse(np.array([[1, 10, 100]], np.float32))
    centres = sparse(np.array([[1, 0, 1, 1, 0]], np.float32))
    window_similarities(latest, centres, user, item, np.array([1, 0.5], np.float32), np.zeros(3, np.float32))
    assert centres.value.tolist() == [1 + 5, 5 + 100, 1 + 50]
