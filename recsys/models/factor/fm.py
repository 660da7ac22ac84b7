"""Matrix factorization and the factorization machine, which share their solvers."""

from __future__ import annotations

from typing import ClassVar

from recsys.data.dataset import Dataset
from recsys.data.scale import MAX_LEVELS
from recsys.encoding.encoder import EncodingOptions
from recsys.errors import InputError
from recsys.models.factor import settings as shared
from recsys.models.factor.model import FactorModel
from recsys.models.factor.planning import OptimiserDefaults, Start, are_ratings, check_chain, with_chain
from recsys.models.factor.problem import Problem
from recsys.models.settings import setting
from recsys.models.training_data import TrainingData
from recsys.solvers.penalties import BIASES, CONTEXT, FACTORS
from recsys.solvers.plan import Band, LearningRates, Plan
from recsys.solvers.state.terms import FactorTerms, Terms

STREAM_HASH_SIZE = 1 << 20
_ROWS_FOR_FULL_RANK = 150_000  # with fewer, MCMC takes half the rank

_DEFAULTS_FOR_RATINGS = {
    "sgd": OptimiserDefaults(
        epochs=15,
        reg=0.1,
        reg_bias=0.05,
        start=Start(factors=0.72, biases=2.5, per_entity=True, extra_rows=20),
        bands={FACTORS: Band(-0.01, 0.02), BIASES: Band(-0.01, 0.1), CONTEXT: Band(0.0, 0.04)},
        rates=LearningRates(biases=0.06, pairs=0.2),
        accelerated_rate=0.3,
    ),
    "als": OptimiserDefaults(
        epochs=12,
        reg=12.0,
        reg_bias=8.0,
        start=Start(factors=1.15, per_entity=True),
        bands={FACTORS: Band(0.02, 0.1), BIASES: Band(0.02, 0.06), CONTEXT: Band(0.0, 0.04)},
    ),
}
_DEFAULTS_FOR_OTHERS = {
    "sgd": OptimiserDefaults(
        epochs=5,
        reg=0.1,
        reg_bias=0.1,
        start=Start(factors=0.05),
        bands={FACTORS: Band(-0.03, -0.03), BIASES: Band(-0.02, 0.06)},
        rates=LearningRates(biases=0.04, pairs=0.4),
        patience=4,
    ),
    "als": OptimiserDefaults(
        epochs=12,
        reg=20.0,
        reg_bias=20.0,
        start=Start(factors=20.0),
        bands={FACTORS: Band(0.02, 0.04), BIASES: Band(0.02, 0.04)},
    ),
}


def _factor_terms(model: MF | FM, problem: Problem) -> Terms:
    if model.rank is not None:
        return FactorTerms(int(model.rank))
    has_rows_enough = model.solver != "mcmc" or problem.rows >= _ROWS_FOR_FULL_RANK
    return FactorTerms(32 if problem.layout.blocks and has_rows_enough else 16)


def _complete_plan(model: MF | FM, plan: Plan, problem: Problem) -> Plan:
    if model.solver == "mcmc":
        return with_chain(
            plan, rows=problem.rows, epochs=model.epochs, burn_in=model.burn_in, draws=model.draws, chains=model.chains
        )
    defaults = _DEFAULTS_FOR_RATINGS if problem.layout.blocks and are_ratings(problem) else _DEFAULTS_FOR_OTHERS
    return model._optimised(plan, problem, defaults[model.solver])


def _check_sampling(model: MF | FM) -> None:
    if model.solver == "mcmc":
        check_chain(epochs=model.epochs, burn_in=model.burn_in, draws=model.draws, chains=model.chains)


class MF(FactorModel):
    """Biased matrix factorization, which is `FM` on the ids alone.

    r̂ = μ + b_u + b_i + p_u·q_i

    SGD and ALS minimise the squared error of the observed ratings plus L2 penalties on factors and biases. MCMC is
    Bayesian MF, which learns its priors and averages over draws. An unknown user or item counts as an average one.

    Attributes:
        w0_, w_, V_: The intercept, the biases and the factors. Under MCMC each has a first axis of draws.
        feature_names_: The user or item that each bias and vector belongs to.
        chosen_: The settings that the fit ended with, whether given or automatic.
        trace_: The loss and the time of each epoch.

    Example:
        >>> model = recsys.MF(solver="als", rank=4, reg=5, epochs=3).fit(recsys.synthetic(50, 40, 800))
        >>> model.V_.shape[1], model.chosen_["epochs"]
        (4, 3)

    References:
        Koren, Bell and Volinsky 2009, "Matrix factorization techniques for recommender systems".
        Salakhutdinov and Mnih 2008, "Bayesian probabilistic matrix factorization using Markov chain Monte Carlo".
    """

    uses_features: ClassVar[bool] = False
    _memory_remedies: ClassVar[str] = "or keep fewer draws"

    solver: str = shared.SOLVER
    rank: int | None = shared.RANK
    burn_in: int | None = shared.BURN_IN
    draws: int | None = shared.DRAWS
    chains: int = shared.CHAINS

    _terms = _factor_terms
    _complete = _complete_plan

    @property
    def _solver(self) -> str:
        return self.solver

    def check_settings(self) -> None:
        super().check_settings()
        _check_sampling(self)

    def _encoding(self, data: Dataset, is_streamed: bool) -> EncodingOptions:
        return EncodingOptions(features=False)


class BPMF(MF):
    """Bayesian probabilistic matrix factorization, which is `MF(solver="mcmc")` under its name in the literature.

    r̂ = μ + b_u + b_i + p_u·q_i, averaged over Gibbs draws

    The users' vectors share a normal prior whose mean and precision matrix are learned, and so do the items'. So there
    is no penalty to choose. Unlike the paper's model it has biases, which join the vectors under those priors.

    Attributes:
        w0_, w_, V_: The intercept, the biases and the factors, each with a first axis of draws.
        feature_names_: The user or item that each bias and vector belongs to.
        chosen_: The settings that the fit ended with, whether given or automatic.
        trace_: The loss, the noise and the time of each sweep.

    Example:
        >>> train, test = recsys.synthetic(50, 40, 800).split(0.2)
        >>> recsys.BPMF(rank=4, epochs=20).fit(train).interval(test, 0.9).shape
        (160, 2)

    References:
        Salakhutdinov and Mnih 2008, "Bayesian probabilistic matrix factorization using Markov chain Monte Carlo".
    """

    solver: str = shared.SOLVER.but(default="mcmc", choices=("mcmc",))


class FM(FactorModel):
    """The factorization machine, which gives every feature a weight and a vector.

    ŷ = w₀ + Σ wᵢxᵢ + Σ_{i<j} ⟨vᵢ, vⱼ⟩xᵢxⱼ

    The features are the ids, the side tables' columns and the context, or the columns of a sparse matrix. Two
    features of the same user, or of the same item, do not interact. An unknown user or item is predicted from its
    side features. `FM(rank=0)` is linear or logistic regression. By default it is trained by Gibbs sampling, which
    needs no penalties and gives `predict_proba` and `interval`.

    Attributes:
        w0_, w_, V_: The terms of the equation. Under MCMC each has a first axis of draws.
        feature_names_, features_: What each weight and vector belongs to.
        classes_: The rating levels, or 0 and 1.
        chosen_: The settings that the fit ended with, whether given or automatic.
        trace_: The loss, the noise and the time of each epoch.

    Example:
        >>> train, test = recsys.synthetic(50, 40, 800).split(0.2)
        >>> model = recsys.FM(epochs=20).fit(train)
        >>> model.chosen_["likelihood"], model.interval(test, 0.9).shape
        ('ordinal', (160, 2))

    References:
        Rendle 2010, "Factorization machines".
        Rendle 2012, "Factorization machines with libFM".
    """

    _memory_remedies: ClassVar[str] = "or keep fewer draws"

    solver: str = shared.SOLVER.but(default="mcmc")
    rank: int | None = shared.RANK
    burn_in: int | None = shared.BURN_IN
    draws: int | None = shared.DRAWS
    chains: int = shared.CHAINS
    likelihood: str = setting(
        "auto",
        "By default, ordinal for a few rating levels under MCMC.",
        choices=("auto", "gaussian", "ordinal", "binary"),
    )
    history: bool | None = setting(None, "Use who rated what as features; by default, except under SGD.")
    time_effects: bool | None = setting(
        None, "Also train a model with a bias for each session; by default, except under SGD."
    )
    min_count: int | None = shared.MIN_COUNT.but(
        default=None,
        help="Values seen fewer times share one feature; by default 2 in a click table, else 1.",
        search=None,
    )
    hash_size: int | None = shared.HASH_SIZE

    _terms = _factor_terms
    _complete = _complete_plan

    @property
    def _solver(self) -> str:
        return self.solver

    @property
    def uses_time(self) -> bool:
        """Whether it has time effects, on ratings that have times."""
        return self.solver != "sgd" if self.time_effects is None else bool(self.time_effects)

    @property
    def uses_history(self) -> bool:
        return self.solver != "sgd" if self.history is None else bool(self.history)

    def check_settings(self) -> None:
        super().check_settings()
        _check_sampling(self)
        if self.likelihood == "ordinal" and self.solver != "mcmc":
            raise InputError("likelihood='ordinal' needs solver='mcmc'")
        if self.time_effects and self.solver == "sgd":
            raise InputError("time_effects needs solver='als' or 'mcmc'")

    def _encoding(self, data: Dataset, is_streamed: bool) -> EncodingOptions:
        is_click_table = data.schema.binary and data.matrix is None
        hash_size = self.hash_size or (STREAM_HASH_SIZE if is_streamed else None)
        return EncodingOptions(
            times=bool(self.time_effects) if data.schema.binary else self.uses_time,
            min_count=int(self.min_count or (2 if is_click_table else 1)),
            hash_size=hash_size and int(hash_size),
        )

    def _likelihood(self, training: TrainingData) -> str:
        levels, is_binary = training.scale.levels, training.schema.binary
        has_levels = levels is not None and len(levels) > 1
        if self.likelihood == "ordinal" and not has_levels:
            raise InputError(f"likelihood='ordinal' needs from 2 to {MAX_LEVELS} rating levels")
        if self.likelihood == "binary" and not is_binary:
            raise InputError("likelihood='binary' needs a target of 0/1, -1/1 or true/false")
        if self.likelihood != "auto":
            return self.likelihood
        return "ordinal" if self.solver == "mcmc" and has_levels and not is_binary else super()._likelihood(training)
