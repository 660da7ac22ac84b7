"""The models' formulas in plain NumPy, and small models for tests that try every one."""

from itertools import combinations

import numpy as np

from recsys import BPMF, FFM, FM, MF, Poly2
from recsys.models.names import MODELS
from recsys.models.predictor import Predictor
from recsys.models.ranking.base import Ranker

_SMALL = {
    "mf-sgd": lambda: MF(rank=5, epochs=4, reg=0.1),
    "mf-als": lambda: MF(solver="als", rank=5, epochs=3, reg=8),
    "mf-mcmc": lambda: MF(solver="mcmc", rank=5, epochs=12),
    "bpmf": lambda: BPMF(rank=3, epochs=8),
    "fm-sgd": lambda: FM(solver="sgd", rank=5, epochs=4, reg=0.1),
    "fm-als": lambda: FM(solver="als", rank=5, epochs=3, reg=8),
    "fm-mcmc": lambda: FM(rank=5, epochs=12),
    "ffm": lambda: FFM(rank=3, epochs=3, reg=0.002),
    "poly2": lambda: Poly2(epochs=2, reg=0.002, buckets=500),
}
# Every registered model is tried, with its default settings unless it has smaller ones above.
_WITH_SMALL = {type(make()) for make in _SMALL.values()}
QUICK = {name: cls for name, cls in MODELS.items() if issubclass(cls, Predictor) and cls not in _WITH_SMALL} | _SMALL
RANKERS = {name: cls for name, cls in MODELS.items() if issubclass(cls, Ranker)}
WITH_FEATURES = ["fm-sgd", "fm-als", "fm-mcmc", "ffm", "poly2"]


def pairwise_fm(x, w0, w, V, block=None):
    """w0 + Σ wᵢxᵢ + Σ_{i<j} ⟨vᵢ, vⱼ⟩xᵢxⱼ, without the pairs within one named block."""
    pairs = combinations(np.flatnonzero(x), 2)
    pairs = [(i, j) for i, j in pairs if block is None or not block[i] or block[i] != block[j]]
    return w0 + w @ x + sum(V[i].astype(float) @ V[j] * x[i] * x[j] for i, j in pairs)


def pairwise_ffm(x, w0, w, V, field):
    pairs = combinations(np.flatnonzero(x), 2)
    return w0 + w @ x + sum(V[i, field[j]].astype(float) @ V[j, field[i]] * x[i] * x[j] for i, j in pairs)


def rmse(model, test):
    return float(np.sqrt(np.mean((model.predict(test) - test.y) ** 2)))
