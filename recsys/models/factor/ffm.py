"""The field-aware factorization machine, and the hashed pair model that it is measured against.

In both, the user, the item and their side columns are fields like any other.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import ClassVar

import numpy as np

from recsys.data.dataset import Dataset
from recsys.data.schema import ROLES
from recsys.encoding.encoder import EncodingOptions
from recsys.errors import InputError, unknown
from recsys.io.names import SPELLINGS, find_column, plain
from recsys.limits import MAX_FEATURES, MAX_FIELDS, MAX_RANK
from recsys.models.factor import settings as shared
from recsys.models.factor.model import FactorModel
from recsys.models.factor.planning import OptimiserDefaults, Start, are_ratings, check_chain, with_chain
from recsys.models.factor.problem import Problem
from recsys.models.settings import setting
from recsys.solvers.penalties import CONTEXT, FACTORS
from recsys.solvers.plan import Band, LearningRates, Plan
from recsys.solvers.state.terms import FieldTerms, PairTerms, Terms

STREAM_HASH_SIZE = 1 << 18
_FEWEST_BUCKETS = 1 << 16
_MOST_BUCKETS = 1 << 22

# A sweep's cost grows with the square of fields × rank.
# At these sizes a chain costs about as much as a long fit by SGD.
_SWEEPS = 45
_WIDEST_SAMPLED = 48  # 12 fields of rank 4
_MOST_SAMPLED_FEATURES = 20_000
_SAMPLED_ROWS = (20_000, 500_000)
_SGD_PENALTIES = {"reg", "reg_bias", "reg_intercept", "reg_groups"}
_SGD_SCHEDULE = {"epochs", "learning_rate", "early_stopping", "monitor", "accelerate"}
_SGD_SETTINGS = _SGD_PENALTIES | _SGD_SCHEDULE | {"solver", "linear"}
_MCMC_SETTINGS = {"burn_in", "draws", "chains"}

_FFM_DEFAULTS = OptimiserDefaults(
    epochs=5,
    reg=0.002,
    reg_bias=0.002,
    start=Start(factors=0.002),
    bands={FACTORS: Band(0.01, 0.01), CONTEXT: Band(0.0, 0.04)},
    rates=LearningRates(biases=0.15, pairs=1.0),
    patience=4,
)
_POLY2_DEFAULTS = replace(_FFM_DEFAULTS, rates=LearningRates(biases=0.15, pairs=0.7), patience=3)
# With the penalty that suits clicks, the pairs would learn a few ratings by heart.
_FFM_DEFAULTS_FOR_RATINGS = replace(_FFM_DEFAULTS, start=Start(factors=0.1, per_entity=True))
_POLY2_DEFAULTS_FOR_RATINGS = replace(
    _POLY2_DEFAULTS, start=Start(factors=0.06, per_entity=True), accelerated_rate=0.35
)


def _flat_encoding(model: FFM | Poly2, data: Dataset, is_streamed: bool) -> EncodingOptions:
    hash_size = model.hash_size or (STREAM_HASH_SIZE if is_streamed else None)
    return EncodingOptions(
        blocks=False,
        normalize=bool(model.normalize),
        min_count=int(model.min_count),
        hash_size=hash_size and int(hash_size),
    )


def _columns_named(name: str, columns: list[str]) -> list[str]:
    """Return the columns that a name in `fields` stands for."""
    if found := find_column(columns, name):
        return [found]
    for role in ROLES:
        if role in columns and plain(name) in SPELLINGS[role]:
            return [role]
    # `timestamp` stands for `timestamp.hour` and `timestamp.weekday`.
    parts = [column for column in columns if column.startswith(f"{name}.")]
    if not parts:
        raise unknown("column in fields", name, columns)
    return parts


def _assign_fields(columns: list[str], grouped: Mapping[str, list[str]]) -> tuple[list[str], np.ndarray]:
    """Return the fields' names, and the number of each column's field."""
    field_name: dict[str, str] = {}
    for field, members in grouped.items():
        for column in (column for member in members for column in _columns_named(member, columns)):
            if field_name.setdefault(column, str(field)) != str(field):
                raise InputError(f"column {column!r} is in two fields")
    names = [field_name.get(column, column) for column in columns]
    number = {name: place for place, name in enumerate(dict.fromkeys(names))}
    return list(number), np.array([number[name] for name in names], np.int32)


class FFM(FactorModel):
    """The field-aware factorization machine, in which a feature has a vector for each field that it meets.

    ŷ = w₀ + Σ wᵢxᵢ + Σ_{i<j} ⟨v_{i,field(j)}, v_{j,field(i)}⟩xᵢxⱼ

    Under SGD, AdaGrad minimises the log loss of clicks, or the squared error of ratings. MCMC learns its priors and
    averages over draws. A value that was not seen in training counts as a rare one, so its row is predicted from the
    other fields.

    Attributes:
        w0_, w_, V_: The terms of the equation. `V_` is (features, fields, rank). Under MCMC each has a first axis
            of draws.
        feature_names_, features_: What each weight and vector belongs to, and its field.
        chosen_: The settings that the fit ended with, whether given or automatic.
        trace_: The loss and the time of each epoch.

    Example:
        >>> model = recsys.FFM(reg=0.002, epochs=2).fit(recsys.synthetic_clicks(500, 3, values=10))
        >>> model.V_.shape[1:]
        (3, 4)

    References:
        Juan, Zhuang, Chin and Lin 2016, "Field-aware factorization machines for CTR prediction".
    """

    _memory_remedies: ClassVar[str] = "group columns into fewer fields, or use fewer threads"

    solver: str | None = shared.SOLVER.but(
        default=None,
        help="How to learn; by default MCMC for a click log of few fields and middling length, else SGD.",
        choices=("sgd", "mcmc"),
    )
    epochs: int | None = shared.EPOCHS.but(
        help="Passes over the rows. By default SGD stops early, and MCMC takes 45.", search=None
    )
    burn_in: int | None = shared.BURN_IN
    draws: int | None = shared.DRAWS
    chains: int = shared.CHAINS
    reg: float | None = shared.FLAT_REG
    reg_bias: float | None = shared.FLAT_REG_BIAS
    learning_rate: float | None = shared.FLAT_LEARNING_RATE
    normalize: bool = shared.NORMALIZE
    min_count: int = shared.MIN_COUNT
    hash_size: int | None = shared.HASH_SIZE
    rank: int = setting(4, "The number of factors for each field.", low=1, high=MAX_RANK, search=[2, 4, 8])
    fields: dict[str, list[str]] | None = setting(
        None, "For each field's name, its columns. Any other column is a field of its own."
    )
    linear: bool = setting(True, "Learn the intercept and the linear terms.")

    _encoding = _flat_encoding

    @property
    def _solver(self) -> str:
        if self.solver:
            return self.solver
        return "mcmc" if self.changed_settings().keys() & _MCMC_SETTINGS else "sgd"

    def check_settings(self) -> None:
        super().check_settings()
        if self._solver == "mcmc":
            check_chain(epochs=self.epochs, burn_in=self.burn_in, draws=self.draws, chains=self.chains)
        if self._solver == "mcmc" and not self.linear:
            raise InputError("linear=False needs solver='sgd'")
        for field, columns in (self.fields or {}).items():
            if not isinstance(columns, list | tuple) or not all(isinstance(column, str) for column in columns):
                raise InputError(f"fields[{field!r}] must be a list of column names, not {columns!r}")

    def _terms(self, problem: Problem) -> Terms:
        names, column_field = _assign_fields(list(problem.encoder.groups), self.fields or {})
        if len(names) > MAX_FIELDS:
            raise InputError(f"{len(names):,} fields exceed the limit of {MAX_FIELDS:,}; group columns with fields")
        return FieldTerms(int(self.rank), names, column_field, field=np.zeros(0, np.int32))

    def _samples(self, plan: Plan, problem: Problem) -> bool:
        """Return whether to train by MCMC: if it is asked for, or if nothing asks for SGD and it is affordable."""
        if self._solver == "mcmc":
            return True
        if self.changed_settings().keys() & _SGD_SETTINGS or not problem.is_local_fit:
            return False
        fewest, most = _SAMPLED_ROWS
        is_affordable = plan.terms.width <= _WIDEST_SAMPLED and plan.layout.starts[-1] <= _MOST_SAMPLED_FEATURES
        return problem.is_binary and fewest <= problem.rows <= most and is_affordable

    def _complete(self, plan: Plan, problem: Problem) -> Plan:
        if self._samples(plan, problem):
            if not problem.is_local_fit:
                raise InputError("FFM on a cluster needs solver='sgd'")
            epochs = self.epochs or _SWEEPS + (self.burn_in or 0)
            plan = replace(plan, solver="mcmc")
            return with_chain(
                plan, rows=problem.rows, epochs=epochs, burn_in=self.burn_in, draws=self.draws, chains=self.chains
            )
        plan = self._optimised(plan, problem, _FFM_DEFAULTS_FOR_RATINGS if are_ratings(problem) else _FFM_DEFAULTS)
        return plan if self.linear else replace(plan, rates=plan.rates._replace(biases=0.0))


class Poly2(FactorModel):
    """Degree-2 polynomial regression, in which each pair of features has a weight of its own.

    ŷ = w₀ + Σ wᵢxᵢ + Σ_{i<j} w_{h(i,j)} xᵢxⱼ

    Pairs are hashed by h into `buckets` weights. A pair that never occurred in training adds nothing, but for
    collisions.

    Attributes:
        w0_, w_: The intercept and the linear weights. `tables()` has those of the pairs.
        feature_names_, features_: What each linear weight belongs to.
        chosen_: The settings that the fit ended with, whether given or automatic.
        trace_: The loss and the time of each epoch.

    Example:
        >>> model = recsys.Poly2(reg=0.002, epochs=2, buckets=100).fit(recsys.synthetic_clicks(500, 3, values=10))
        >>> len(model.tables()["pairs"])
        100

    References:
        Chang et al. 2010, "Training and testing low-degree polynomial data mappings via linear SVM".
    """

    _memory_remedies: ClassVar[str] = "or use fewer buckets"

    epochs: int | None = shared.FLAT_EPOCHS
    reg: float | None = shared.FLAT_REG
    reg_bias: float | None = shared.FLAT_REG_BIAS
    learning_rate: float | None = shared.FLAT_LEARNING_RATE
    normalize: bool = shared.NORMALIZE
    min_count: int = shared.MIN_COUNT
    hash_size: int | None = shared.HASH_SIZE
    buckets: int | None = setting(
        None,
        "Pair weights to hash into; by default one for each pair in the rows, up to 2²².",
        low=1,
        high=MAX_FEATURES,
    )

    _encoding = _flat_encoding

    def _terms(self, problem: Problem) -> Terms:
        pairs = problem.rows * problem.features_per_row**2 / 2
        buckets = int(self.buckets or np.clip(pairs, _FEWEST_BUCKETS, _MOST_BUCKETS))
        return PairTerms(buckets, signature=np.zeros(0, np.int64))

    def _complete(self, plan: Plan, problem: Problem) -> Plan:
        return self._optimised(plan, problem, _POLY2_DEFAULTS_FOR_RATINGS if are_ratings(problem) else _POLY2_DEFAULTS)
