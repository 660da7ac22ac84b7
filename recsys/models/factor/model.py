"""What MF, FM, FFM and Poly2 share: their settings for training, and every use of the fitted machine."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from recsys.data.dataset import Dataset
from recsys.data.inputs import effective_weights, is_stream, training_rows
from recsys.encoding.encoder import EncodingOptions
from recsys.errors import InputError, unknown
from recsys.limits import require_memory
from recsys.lists.request import Request
from recsys.lists.scorer import RatingScorer
from recsys.lists.selection import require_count
from recsys.models.factor import distribution, fitting, planning
from recsys.models.factor import settings as shared
from recsys.models.factor.diagnostics import diagnostics
from recsys.models.factor.explanation import explain
from recsys.models.factor.export import parameter_tables
from recsys.models.factor.problem import Chunks, Problem, StreamChunks, in_chunks, in_memory
from recsys.models.factor.scorers import FactorScorer, FlatScorer, cosines, doubt_context
from recsys.models.factor.state import FactorState
from recsys.models.factor.vectors import score_vectors
from recsys.models.predictor import Predictor
from recsys.models.rows import further_rows, rows_to_predict
from recsys.models.training_data import IndexedRows, TrainingData
from recsys.parallel import serial_blas
from recsys.solvers.penalties import HISTORY
from recsys.solvers.plan import Plan
from recsys.solvers.state.link import Link, link_for
from recsys.solvers.state.predictive import predict_mean
from recsys.solvers.state.terms import Terms
from recsys.storage.record import Contents, Record

_POINTS_BY_DRAW = ("mean", "raw")


class FactorModel(Predictor[FactorState]):
    """The base of the factor models. Each says how it wants its rows encoded, and how its features interact."""

    uses_features: ClassVar[bool] = True
    _memory_remedies: ClassVar[str]  # for a fit that is too large, beside fewer factors and features

    epochs: int | None = shared.EPOCHS
    reg: float | None = shared.REG
    reg_bias: float | None = shared.REG_BIAS
    reg_intercept: float = shared.REG_INTERCEPT
    reg_groups: dict[str, float] | None = shared.REG_GROUPS
    learning_rate: float | None = shared.LEARNING_RATE
    early_stopping: bool | None = shared.EARLY_STOPPING
    monitor: str = shared.MONITOR

    # What a model provides

    @property
    def _solver(self) -> str:
        return "sgd"

    @property
    def uses_history(self) -> bool:
        """Whether who rated what is a feature, when the rows have users and items."""
        return False

    def _encoding(self, data: Dataset, is_streamed: bool) -> EncodingOptions:
        raise NotImplementedError

    def _terms(self, problem: Problem) -> Terms:
        """Return the terms with no features yet, since what they hold of each must wait for the check of memory."""
        raise NotImplementedError

    def _likelihood(self, training: TrainingData) -> str:
        return "binary" if training.schema.binary else "gaussian"

    def _complete(self, plan: Plan, problem: Problem) -> Plan:
        """Return the plan with its solver's own settings, as `_optimised` does for SGD and ALS."""
        raise NotImplementedError

    # Fitting

    def check_settings(self) -> None:
        super().check_settings()
        for group, multiple in (self.reg_groups or {}).items():
            if isinstance(multiple, bool) or not isinstance(multiple, int | float) or not 0 <= multiple <= 1e9:
                raise InputError(f"reg_groups[{group!r}] must be a number from 0, not {multiple!r}")

    def _optimised(self, plan: Plan, defaults: planning.OptimiserDefaults) -> Plan:
        plan = planning.with_penalties(
            plan,
            defaults,
            reg=self.reg,
            reg_bias=self.reg_bias,
            reg_intercept=self.reg_intercept,
            reg_groups=self.reg_groups or {},
        )
        return planning.with_schedule(
            plan, defaults, epochs=self.epochs, early_stopping=self.early_stopping, learning_rate=self.learning_rate
        )

    def _plan(self, problem: Problem, link: Link | None = None) -> Plan:
        """Return the checked plan for a problem. `link` is that of an earlier fit to carry on."""
        if self.monitor == "auc" and not problem.is_binary:
            raise InputError("monitor='auc' needs a binary target")
        planning.require_few_enough_features(problem.layout)
        training = problem.training
        loss = "logloss" if problem.is_binary else "rmse"
        plan = Plan(
            solver=self._solver,
            layout=problem.layout,
            terms=self._terms(problem),
            link=link or link_for(self._likelihood(training), training.scale.levels, problem.targets, problem.weights),
            history=self.uses_history and bool(problem.layout.blocks),
            seed=int(self.seed),
            threads=self._threads,
            bounds=(training.scale.low, training.scale.high),
            measure="auc" if self.monitor == "auc" else loss,
        )
        if plan.history and plan.solver == "sgd" and not problem.in_memory:
            raise InputError("SGD on chunks needs history=False")
        plan = self._complete(plan, problem)
        planning.require_room(plan, problem, type(self).__name__, self._memory_remedies)
        return replace(plan, terms=plan.terms.grown(np.zeros(0, np.int64), problem.encoder.sizes))

    def _problem_in_memory(self, data: Dataset, *, is_whole: bool = True) -> Problem:
        data, weight = effective_weights(data)
        training = self._summarise_training(data, is_whole=is_whole)
        return in_memory(training.own_rows(data, weight), training, self._encoding(data, is_streamed=False))

    def _inspect_chunk(self, data: Dataset, is_streamed: bool) -> tuple[TrainingData, EncodingOptions]:
        return self._summarise_training(data, is_whole=False), self._encoding(data, is_streamed)

    def _problem(self, data: Any, y: Any, sample_weight: Any, client: Any) -> Problem:
        """Prepare the rows, wherever they are."""
        chunks: Chunks
        if client is not None:
            from recsys.cluster.partitions import Partitions, is_partitioned
            from recsys.cluster.source import SentToCluster

            if not is_partitioned(data):
                local = self._problem_in_memory(training_rows(data, y, sample_weight))
                return replace(local, source=lambda: SentToCluster(client, local.source()))
            chunks = Partitions(client, data)
        elif not is_stream(data):
            return replace(self._problem_in_memory(training_rows(data, y, sample_weight)), is_local_fit=True)
        elif self._solver == "sgd":
            chunks = StreamChunks(data)
        else:
            raise InputError("a stream needs solver='sgd'; ALS and MCMC need the rows in memory, or a cluster")
        if y is not None or sample_weight is not None:
            raise InputError("rows that come in chunks hold their own targets and weights; name their columns instead")
        unfitted = type(self)(**self.get_params())  # it is sent to the workers
        return in_chunks(chunks, partial(unfitted._inspect_chunk, is_streamed=client is None), int(self.seed))

    def fit(
        self, data: Any, y: Any = None, sample_weight: Any = None, *, validation: Any = None, client: Any = None
    ) -> Self:
        """Learn from rows with targets.

        Args:
            data: A Dataset, a table or a file; or, with `y`, a table or matrix X as in scikit-learn. SGD also takes
                a `recsys.stream`, and a cluster a Dask DataFrame or a Parquet path.
            y: The targets, if `data` does not hold them.
            sample_weight: The relative weight of each row.
            validation: Rows to measure in `trace_`. SGD and ALS also stop and choose their penalties by them,
                instead of by held-out training rows.
            client: A Dask client, to train on its cluster.

        Returns:
            The model itself.
        """
        self._begin_fit()
        with serial_blas():
            problem = self._problem(data, y, sample_weight, client)
            return self._adopt(problem.training, fitting.trained(problem, self._plan(problem), validation))

    def partial_fit(
        self,
        data: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        epochs: int = 1,
        users: Any = None,
        items: Any = None,
    ) -> Self:
        """Take SGD steps on further rows, which may have new ids and values; or start with them.

        Args:
            data, y, sample_weight: As for `fit`. `data` may be None, to add side rows alone.
            epochs: Passes over these rows.
            users, items: Side rows for the new users and items.

        Returns:
            The model itself, which has changed.
        """
        self._begin_fit()
        is_fitted = self.__sklearn_is_fitted__()
        if self._solver != "sgd" or (is_fitted and not self.state_.can_continue):
            raise InputError("partial_fit needs solver='sgd'; ALS and MCMC models have fold_in")
        require_count(epochs, "epochs")
        with serial_blas():
            if is_fitted:
                training, rows = further_rows(self.training_, data, users, items, y=y, sample_weight=sample_weight)
                make_plan = partial(self._plan, link=self.state_.parameters.link)
                state = fitting.continued(
                    self.state_, rows, training, make_plan=make_plan, epochs=epochs, keep_penalties=self.reg is None
                )
            else:
                problem = self._problem_in_memory(training_rows(data, y, sample_weight, users, items), is_whole=False)
                plan = replace(self._plan(problem), epochs=epochs, patience=None, search_steps={})
                state = fitting.trained(problem, plan)
        return self._adopt(state.training, state)

    def _fold_in(self, rows: IndexedRows, training: TrainingData) -> FactorState:
        if not self.state_.parameters.blocks:
            raise InputError(f"{type(self).__name__} cannot fold in; use partial_fit")
        return fitting.folded_in(self.state_, rows, training, seed=int(self.seed), threads=self._threads)

    # Predicting

    @property
    def has_distribution(self) -> bool:
        return self.state_.solver == "mcmc" or self.state_.parameters.link.kind == "binary"

    def _predict(self, rows: IndexedRows) -> np.ndarray:
        return predict_mean(self.state_.model, self.state_.encode(rows), self._threads)

    def _raw(self, rows: IndexedRows) -> np.ndarray:
        return distribution.raw_scores(self.state_.model, self.state_.encode(rows), self._threads)

    def _median(self, rows: IndexedRows) -> np.ndarray:
        return self._quantiles(rows, [0.5])[:, 0] if self.has_distribution else super()._median(rows)

    def _quantiles(self, rows: IndexedRows, shares: list[float]) -> np.ndarray:
        state = self.state_
        return distribution.quantiles(state.model, state.encode(rows), state.training.scale, shares, self._threads)

    def _probabilities(self, rows: IndexedRows) -> np.ndarray:
        state = self.state_
        return distribution.probabilities(state.model, state.encode(rows), state.training.scale, self._threads)

    def _scorer(self, request: Request) -> RatingScorer:
        doubt_context(self.state_, request)
        if self.state_.parameters.blocks:
            return FactorScorer(self.state_, request)
        return FlatScorer(self.state_, request, self._threads)

    def _similarities(self, side: int, entities: np.ndarray) -> np.ndarray | None:
        if not self.state_.parameters.terms.rank:
            return None
        return cosines(self.state_, side, entities)

    def _vectors(self) -> tuple[np.ndarray, np.ndarray]:
        if not self.state_.parameters.blocks:
            return super()._vectors()
        return score_vectors(FactorScorer(self.state_, self._request(None)), self._threads)

    def _explain(self, row: IndexedRows) -> pd.DataFrame:
        encoded = self.state_.encode(row)
        (member,) = self.state_.model.route(encoded)
        return explain(self.state_.equations[member], encoded)

    # The draws of MCMC

    def _sampled_state(self, method: str) -> FactorState:
        if self.state_.solver != "mcmc":
            raise InputError(f"{method} needs a model that was trained with solver='mcmc'")
        return self.state_

    def predict_draws(self, data: Any, point: str = "mean", *, users: Any = None, items: Any = None) -> np.ndarray:
        """Predict each row by each draw of MCMC. The mean over chains and draws is `predict`.

        Where `predict` clips a row to the scale, all its draws are shifted by the same amount.

        Args:
            data, users, items: As for `predict`.
            point: "mean" is the expected target given the draw, without noise. "raw" is the score before any link.

        Returns:
            A (chain, draw, row) array, as ArviZ takes it.

        Example:
            >>> train, test = recsys.synthetic(50, 40, 800).split(0.2)
            >>> recsys.FM(chains=2, epochs=15, burn_in=5).fit(train).predict_draws(test).shape
            (2, 10, 160)
        """
        state = self._sampled_state("predict_draws")
        if point not in _POINTS_BY_DRAW:
            raise unknown("point", point, _POINTS_BY_DRAW)
        rows = state.encode(rows_to_predict(self.training_, data, users, items))
        size = 2 * np.float64().nbytes * state.parameters.draws * len(rows)  # the chunks, and their concatenation
        require_memory(size, f"predicting {len(rows):,} rows by each draw", "give fewer rows at a time")
        if point == "raw":
            return distribution.raw_scores_by_draw(state.model, rows, state.chains, self._threads)
        draws = distribution.means_by_draw(state.model, rows, state.chains, self._threads)
        mean = draws.mean(axis=(0, 1))
        draws += state.training.scale.clip(mean) - mean
        return draws

    def diagnostics(self, data: Any = None, *, users: Any = None, items: Any = None) -> pd.DataFrame:
        """Measure whether MCMC has converged. One chain is enough, since each is split in halves; more are surer.

        Args:
            data: The rows whose predictions to judge. By default, 1,000 that are made of known ids and features.
            users, items: As for `predict`.

        Returns:
            A frame of `r_hat`, which nears 1 as the chains agree, and `ess`, the effective sample size. Its lines are
            "noise" (or "loss", for a likelihood with no noise), "predictions" for the median row, and "worst
            predictions" for the value that one row in twenty is worse than. They are NaN with under 4 draws a chain.

        Example:
            >>> model = recsys.FM(chains=2, epochs=20).fit(recsys.synthetic(50, 40, 800))
            >>> list(model.diagnostics().index)
            ['noise', 'predictions', 'worst predictions']

        References:
            Vehtari et al. 2021, "Rank-normalization, folding, and localization: an improved R-hat for assessing
            convergence of MCMC".
        """
        state = self._sampled_state("diagnostics")
        rows = None if data is None else state.encode(rows_to_predict(self.training_, data, users, items))
        return diagnostics(state, rows, self._threads)

    # What was learned

    def _by_draw(self, array: np.ndarray) -> Any:
        return array if self.state_.solver == "mcmc" else array[0]

    @property
    def w0_(self) -> Any:
        """The intercept. Under MCMC this, `w_` and `V_` have a first axis of draws."""
        return self._by_draw(self.state_.equations[""].w0)

    @property
    def w_(self) -> np.ndarray:
        """The weight of each of `feature_names_`."""
        return self._by_draw(self.state_.equations[""].w)

    @property
    def V_(self) -> np.ndarray:
        """The (features, rank) factors; for FFM, (features, fields, rank)."""
        return self._by_draw(self.state_.equations[""].V)

    @property
    def feature_names_(self) -> list[str]:
        """The name of each feature, such as "user=7" or "genres=Drama"."""
        return self.state_.equations[""].features["feature"].tolist()

    @property
    def features_(self) -> pd.DataFrame:
        """Each feature's name, column and block. Two features of one block do not interact."""
        return self.state_.equations[""].features.copy()

    @property
    def trace_(self) -> pd.DataFrame:
        """For each epoch: the seconds so far, the training loss as it began, any noise and any validation score.

        With several chains, `loss` and `noise` are their means, and `loss_0`, `noise_0` and so on are their own.
        """
        return pd.DataFrame(self.state_.trace)

    @property
    def chosen_(self) -> dict[str, Any]:
        """The settings that the fit ended with, whether given or automatic."""
        state = self.state_
        parameters, penalties = state.parameters, state.penalties
        chosen = {"rank": parameters.terms.rank, "epochs": state.epochs, "likelihood": parameters.link.kind}
        if penalties is None:
            return chosen | {"burn_in": state.burn_in, "draws": parameters.draws, "chains": state.chains}
        groups = dict(penalties.groups)
        if penalties.side != 1:
            side_columns = [name for side in state.encoder.sides for name in side.features.groups]
            groups |= {name: penalties.side * penalties.groups.get(name, 1.0) for name in [HISTORY, *side_columns]}
        return chosen | {"reg": penalties.factors, "reg_bias": penalties.biases, "reg_groups": groups or None}

    def design(self, data: Any, *, users: Any = None, items: Any = None) -> Any:
        """Return the x of the model's equation: a SciPy matrix with a column for each of `feature_names_`.

        Args:
            data, users, items: As for `predict`.
        """
        equation = self.state_.equations[""]
        rows = self.state_.encode(rows_to_predict(self.training_, data, users, items))
        return equation.design(rows).scipy(len(equation.features))

    def offsets(self, data: Any, *, users: Any = None, items: Any = None) -> np.ndarray:
        """Return what time effects and the cold-start shift add to the score that `w0_`, `w_` and `V_` give each row.

        Args:
            data, users, items: As for `predict`.
        """
        state = self.state_
        rows = state.encode(rows_to_predict(self.training_, data, users, items))
        whole = distribution.raw_scores(state.model, rows, self._threads)
        return whole - distribution.raw_scores(replace(state.parameters, offsets=()), rows, self._threads)

    def tables(self) -> dict[str, pd.DataFrame]:
        """Return the parameters as named tables, for scoring elsewhere. docs/formats.md describes them."""
        return parameter_tables(self.state_)

    def _contents(self) -> Contents:
        return self.state_.contents()

    def _read(self, record: Record, training: TrainingData) -> FactorState:
        return FactorState.read(record, training, burn_in_setting=self.get_params().get("burn_in"))
