"""What MF, FM, FFM and Poly2 share: their settings, and the ways to train them."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from recsys.data.dataset import Dataset
from recsys.data.inputs import effective_weights, is_stream, training_rows
from recsys.encoding.encoder import EncodingOptions
from recsys.errors import InputError
from recsys.lists.selection import require_count
from recsys.models.factor import fitting, planning
from recsys.models.factor import settings as shared
from recsys.models.factor.fitted import FittedMachine
from recsys.models.factor.problem import Chunks, Problem, StreamChunks, in_chunks, in_memory
from recsys.models.factor.state import FactorState
from recsys.models.rows import further_rows
from recsys.models.training_data import IndexedRows, TrainingData
from recsys.parallel import serial_blas
from recsys.solvers.plan import Plan
from recsys.solvers.state.link import Link, link_for
from recsys.solvers.state.terms import Terms


class FactorModel(FittedMachine):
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
    accelerate: bool | None = shared.ACCELERATE

    # What a model provides

    @property
    def _solver(self) -> str:
        return "sgd"

    @property
    def uses_time(self) -> bool:
        """Whether it learns from the time of a rating."""
        return False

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

    def _optimised(self, plan: Plan, problem: Problem, defaults: planning.OptimiserDefaults) -> Plan:
        plan = planning.with_penalties(
            plan,
            defaults,
            reg=self.reg,
            reg_bias=self.reg_bias,
            reg_intercept=self.reg_intercept,
            reg_groups=self.reg_groups or {},
        )
        plan = replace(plan, rates=defaults.rates)
        if self.reg is None:
            plan = planning.with_adaptation(plan, defaults, problem, learns_biases=self.reg_bias is None)
        accelerates = self.reg is None if self.accelerate is None else self.accelerate
        if accelerates and problem.is_local_fit:
            plan = planning.accelerated(plan, defaults, problem)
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
            del data  # which frees the rows as they were read, unless the caller holds them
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
                plan = replace(self._plan(problem), epochs=epochs, patience=None, adaptation=None)
                state = fitting.trained(problem, plan)
        return self._adopt(state.training, state)

    def _fold_in(self, rows: IndexedRows, training: TrainingData) -> FactorState:
        if not self.state_.parameters.blocks:
            raise InputError(f"{type(self).__name__} cannot fold in; use partial_fit")
        return fitting.folded_in(self.state_, rows, training, seed=int(self.seed), threads=self._threads)
