"""Whether a model's Gibbs chains have converged, judged by the noise and by predictions.

Factors cannot be judged themselves, since any rotation of them gives the same model.
"""

from __future__ import annotations

import numpy as np
import pandas as pd

from recsys.arrays import offsets
from recsys.encoding.rows import Rows
from recsys.errors import InputError
from recsys.models.factor.distribution import means_by_draw
from recsys.models.factor.state import FactorState
from recsys.parallel import spans
from recsys.solvers.convergence import effective_sample_size, r_hat
from recsys.solvers.plan import chain_column
from recsys.solvers.state.parameters import Parameters
from recsys.solvers.state.predictive import Predictive
from recsys.sparse import Sparse

_SAMPLE_ROWS = 1000
_WORST_SHARE = 0.05  # of the rows; the very worst one would be mostly chance
_VALUES_AT_ONCE = 1 << 20  # rows × draws
_LEAST_VARIANCE = 1e-12
_PIECES_OF_A_LONE_COLUMN = 4


def _likely_slots(parameters: Parameters, slots: range, rng: np.random.Generator) -> np.ndarray:
    """Pick one of these slots for each sample row, about as often as the training rows had it.

    A model keeps no counts, but the precision of a bias over the draws grows with its number of rows.
    """
    biases = parameters.table.span(slots).w
    precision = 1 / (biases.var(axis=0).astype(np.float64) + _LEAST_VARIANCE)
    return rng.choice(len(slots), _SAMPLE_ROWS, p=precision / precision.sum())


def _sample_index(state: FactorState, rng: np.random.Generator) -> np.ndarray:
    """Return the users of some training rows with the items of others, so that most pairs are new ones."""
    parameters = state.parameters
    index = np.empty((_SAMPLE_ROWS, len(parameters.blocks)), np.int32)
    for b, block in enumerate(parameters.blocks):
        pairs = state.training.entities.pairs
        if len(pairs):
            index[:, b] = pairs[rng.integers(len(pairs), size=_SAMPLE_ROWS), b]
        else:
            index[:, b] = _likely_slots(parameters, block.trained, rng)
    return index


def _sample_entries(state: FactorState, rng: np.random.Generator) -> Sparse:
    """Return rows that have one feature of each column."""
    parameters = state.parameters
    sizes = [size for size in state.encoder.sizes if size]
    if not sizes:
        return Sparse.empty()
    if len(sizes) == 1 and not parameters.blocks:
        # A sparse matrix is a single column, and a row needs several of its features to have any pair terms.
        pieces = spans(sizes[0], max(sizes[0] // _PIECES_OF_A_LONE_COLUMN, 1))
        sizes = [piece.stop - piece.start for piece in pieces]
    starts = parameters.own + offsets(sizes)[:-1]
    columns = [range(start, start + size) for start, size in zip(starts, sizes, strict=True)]
    parts = [Sparse.single(_likely_slots(parameters, column, rng)) for column in columns]
    return Sparse.beside(parts, sizes, _SAMPLE_ROWS)


def _measures(samples: np.ndarray) -> pd.DataFrame:
    """Return a line for each quantity of (chains, draws, quantities) samples."""
    return pd.DataFrame({"r_hat": r_hat(samples), "ess": effective_sample_size(samples)})


def _prediction_measures(model: Predictive, rows: Rows, chains: int, threads: int) -> pd.DataFrame:
    """Return a line for each row's prediction."""
    chunks = spans(len(rows), _VALUES_AT_ONCE // model.members[""].draws)
    return pd.concat(_measures(means_by_draw(model, rows.span(span), chains, threads)) for span in chunks)


def _sweeps_after_burn_in(state: FactorState, name: str) -> np.ndarray:
    """Return a column of the trace as (chains, sweeps, 1) samples."""
    by_chain = [state.trace[chain_column(name, chain, state.chains)] for chain in range(state.chains)]
    return np.array(by_chain)[:, state.burn_in :, None]


def diagnostics(state: FactorState, rows: Rows | None, threads: int) -> pd.DataFrame:
    """Return R-hat and the effective sample size of the noise, and of the predictions for `rows` or for a sample."""
    models = [state.model]
    if rows is None:
        rng = np.random.default_rng(0)
        rows = Rows(_sample_index(state, rng), _sample_entries(state, rng))
        models = list(state.model.members.values())  # these rows have no times, which would leave one member out
    if not len(rows):
        raise InputError("there are no rows to diagnose")
    by_row = pd.concat(_prediction_measures(model, rows, state.chains, threads) for model in models)

    # Two rating levels have one cut point, which says nothing of the noise.
    has_noise = "noise" in state.trace and len(state.parameters.link.levels) != 2
    traced = "noise" if has_noise else "loss"
    worst = {
        "r_hat": by_row["r_hat"].quantile(1 - _WORST_SHARE, interpolation="higher"),
        "ess": by_row["ess"].quantile(_WORST_SHARE, interpolation="lower"),
    }
    lines = {
        traced: _measures(_sweeps_after_burn_in(state, traced)).iloc[0],
        "predictions": by_row.dropna().median(),
        "worst predictions": pd.Series(worst),
    }
    return pd.DataFrame(lines).T.rename_axis("quantity")
