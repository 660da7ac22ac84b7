"""Every use of a fitted MF, FM, FFM or Poly2."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from recsys.errors import InputError, unknown
from recsys.limits import require_memory
from recsys.lists.request import Request
from recsys.lists.scorer import RatingScorer
from recsys.models.factor import distribution
from recsys.models.factor.diagnostics import diagnostics
from recsys.models.factor.explanation import explain
from recsys.models.factor.export import parameter_tables
from recsys.models.factor.scorers import FactorScorer, FlatScorer, cosines, doubt_context
from recsys.models.factor.state import FactorState
from recsys.models.factor.vectors import score_vectors
from recsys.models.predictor import Predictor
from recsys.models.rows import rows_to_predict
from recsys.models.training_data import IndexedRows, TrainingData
from recsys.solvers.state.predictive import predict_mean
from recsys.storage.record import Contents, Record

_POINTS_BY_DRAW = ("mean", "raw")


class FittedMachine(Predictor[FactorState]):
    """The half of `FactorModel` that predicts, lists and shows what was learned."""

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

        A fit that learns its penalties has each epoch's `reg`.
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
        chosen |= {"reg": penalties.factors, "reg_bias": penalties.biases, "reg_groups": dict(penalties.groups) or None}
        return chosen | {"accelerate": state.is_accelerated}

    def design(self, data: Any, *, users: Any = None, items: Any = None) -> Any:
        """Return the x of the model's equation: a SciPy matrix with a column for each of `feature_names_`.

        Args:
            data, users, items: As for `predict`.
        """
        equation = self.state_.equations[""]
        rows = self.state_.encode(rows_to_predict(self.training_, data, users, items))
        return equation.design(rows).scipy(len(equation.features))

    def offsets(self, data: Any, *, users: Any = None, items: Any = None) -> np.ndarray:
        """Return what time effects, pair biases and the cold-start shift add to the score of `w0_`, `w_` and `V_`.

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
