"""Learning a bias for each user-item pair, during a Gibbs chain. See `recsys.solvers.state.pairs`."""

from __future__ import annotations

import numpy as np

from recsys.arrays import pair_keys
from recsys.data.schema import ITEM, USER
from recsys.kernels.jit import Array
from recsys.solvers.plan import Plan
from recsys.solvers.state.pairs import PairEffects
from recsys.solvers.sweeps.biases import GroupBiases

NO_PAIRS = np.zeros(0, np.int64)

_INITIAL_PENALTY = 2.0  # low, or the factors would take up the biases first
_MOST_PAIRS_PER_ROW = 0.95  # with fewer repeats, a pair's bias cannot be told from the noise


def may_have_pair_biases(plan: Plan) -> bool:
    return plan.solver == "mcmc" and bool(plan.layout.blocks) and plan.link.kind != "binary"


def row_pairs(index: Array) -> Array:
    """Return the key of each row's pair, given the (rows, 2) numbers of their users and items."""
    return pair_keys(index[:, USER], index[:, ITEM])


def sorted_pairs(index: Array) -> Array:
    """Return the ascending keys of these rows' pairs."""
    keys = np.sort(row_pairs(index))
    return keys[np.diff(keys, prepend=-1) > 0]


def pairs_repeat(pairs: int, rows: int) -> bool:
    return pairs < _MOST_PAIRS_PER_ROW * rows


class PairBiases(GroupBiases):
    """The pairs' biases while they are being learned."""

    def __init__(self, keys: Array) -> None:
        super().__init__(keys, penalty=_INITIAL_PENALTY, degrees_of_freedom=len(keys))

    def current(self) -> PairEffects:
        return PairEffects(self.keys, self.bias.copy(), variance=1 / self.penalty)

    def posterior_mean(self) -> PairEffects:
        return PairEffects(self.keys, *self._means())


def draw_pair_biases(
    old: Array, penalty: float, pair: Array, *, precision: Array, residual: Array, rng: np.random.Generator
) -> Array:
    """Return new biases for some pairs, given all their rows. `pair` is each row's place among them."""
    precision = np.broadcast_to(precision, residual.shape)
    of_rows = np.bincount(pair, precision)
    mean = (np.bincount(pair, precision * residual) + of_rows * old) / (of_rows + penalty)
    return (mean + rng.standard_normal(len(old)) / np.sqrt(of_rows + penalty)).astype(np.float32)
