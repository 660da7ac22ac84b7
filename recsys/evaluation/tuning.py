"""Hyperparameter search with Optuna, on validation rows cut from the training rows."""

from __future__ import annotations

import copy
import logging
from dataclasses import dataclass
from types import ModuleType
from typing import Any, NamedTuple

import pandas as pd

from recsys.data.inputs import training_rows
from recsys.errors import InputError, unknown
from recsys.evaluation.capabilities import search_space
from recsys.evaluation.defaults import (
    LIST_LENGTH,
    LIST_MEASURES,
    LOWER_IS_BETTER,
    Split,
    list_length,
    usual_measures,
    usual_split,
)
from recsys.evaluation.jobs import run_jobs
from recsys.evaluation.measuring import fit_and_measure
from recsys.evaluation.specs import model_spec
from recsys.limits import require_memory
from recsys.lists.selection import require_count
from recsys.models.settings import SearchRange
from recsys.parallel import spans
from recsys.progress import quiet, track

_BATCH = 4  # trials proposed at once, so that the result does not depend on where they run
_BYTES_PER_TRIAL = 2000


@dataclass(frozen=True)
class Tuning:
    """The outcome of `recsys.tune`.

    Attributes:
        model: An unfitted model with the best settings.
        settings: The settings that the search changed. It is empty if the model was best as given.
        metric: The measure that the search went by.
        score: Its best value on the validation rows.
        trials: A frame with each trial's number, score and settings.

    Example:
        >>> data = recsys.synthetic(50, 40, 800)
        >>> tuning = recsys.tune("baseline", data, trials=3)
        >>> tuning.model.fit(data).predict(data).shape
        (800,)
    """

    model: Any
    settings: dict[str, Any]
    metric: str
    score: float
    trials: pd.DataFrame


class _Objective(NamedTuple):
    """What every trial shares."""

    model: Any
    split: Split
    metric: str
    top: int | None  # the length of the lists to judge, or None to measure predictions

    def loss(self, score: float) -> float:
        """Return a score as something to minimise."""
        return score if self.metric in LOWER_IS_BETTER else -score


class _Trial(NamedTuple):
    number: int
    settings: dict[str, Any]
    score: float = float("nan")  # until it has run


def _optuna() -> ModuleType:
    try:
        import optuna
    except ImportError:
        raise InputError("tuning needs Optuna: install recsys with its `tune` extra") from None
    return optuna


def require_tunable(model: Any) -> None:
    """Raise `InputError` unless Optuna is installed and the model says where to search."""
    _optuna()
    search_space(model)


def _with_settings(model: Any, settings: dict[str, Any]) -> Any:
    model = copy.deepcopy(model)
    vars(model).update(settings)
    return model


def _run_trial(objective: _Objective, trial: _Trial) -> _Trial:
    model = _with_settings(objective.model, trial.settings)
    measured = fit_and_measure(model, objective.split.train, objective.split.test, top=objective.top)
    return trial._replace(score=measured.scores[objective.metric])


def _suggest(proposal: Any, name: str, values: SearchRange) -> Any:
    """Return an Optuna trial's value for one setting."""
    if isinstance(values, list):
        return proposal.suggest_categorical(name, values)
    if all(isinstance(end, int) for end in values):
        return proposal.suggest_int(name, *values, log=True)
    return proposal.suggest_float(name, *values, log=True)


def _search(objective: _Objective, count: int, seed: int, client: Any) -> list[_Trial]:
    """Run the trials, and return them in order. Trial 0 is the model as given, of which Optuna is not told."""
    optuna = _optuna()
    space = search_space(objective.model)
    with quiet(logging.getLogger(optuna.storages.InMemoryStorage.__module__)):  # it announces each new study
        study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed, constant_liar=True))
    finished = []
    batches = spans(count if space else 1, _BATCH)
    for batch in track(batches, "tuning", len(batches)):
        proposals = {number: study.ask() for number in range(max(batch.start, 1), batch.stop)}
        trials = [_Trial(0, settings={})] if batch.start == 0 else []
        for number, proposal in proposals.items():
            trials.append(_Trial(number, {name: _suggest(proposal, name, space[name]) for name in space}))
        for trial in sorted(run_jobs(_run_trial, objective, trials, client=client)):
            finished.append(trial)
            if trial.number in proposals:
                study.tell(proposals[trial.number], objective.loss(trial.score))
    return finished


def tune(
    model: Any,
    data: Any,
    trials: int = 30,
    *,
    metric: str | None = None,
    top: int | None = None,
    seed: int = 0,
    client: Any = None,
) -> Tuning:
    """Search the settings that a model leaves at their defaults. This needs the `tune` extra.

    The first trial changes nothing, so on the validation rows the result is never worse than the model as given.

    Args:
        model: A name such as "mf:solver=als", or a model. One that is not a recsys model needs a `search_space`,
            which maps each attribute to `(low, high)` or to a list of choices.
        data: Training rows only. A fifth of them are the validation rows: the latest, for a log that has times.
        trials: The number of fits.
        metric: One of `evaluate`'s measures; by default RMSE for ratings, log loss for clicks, F1 for tags, and NDCG
            for lists. A measure of lists, such as "ndcg", tunes a rating model's lists too.
        top: Judge lists of this length. On a log, or for a model that only ranks, it is 10 by default.
        seed: Fixes the validation rows and the search.
        client: A Dask client, to run the trials on its cluster.

    Returns:
        A `Tuning`, whose `model` has the best settings and is yet to be fitted.

    Example:
        >>> tuning = recsys.tune("baseline", recsys.synthetic(50, 40, 800), trials=3)
        >>> tuning.metric, len(tuning.trials)
        ('rmse', 3)

    References:
        Bergstra, Bardenet, Bengio and Kégl 2011, "Algorithms for hyper-parameter optimization".
    """
    model = model_spec(model).build()
    data = training_rows(data)
    require_tunable(model)
    require_count(trials, "trials")
    require_memory(_BYTES_PER_TRIAL * int(trials), f"the record of {trials:,} trials", "lower trials")
    top = list_length(data, top, [model])
    if top is None and metric in LIST_MEASURES:
        top = list_length(data, LIST_LENGTH)
    measures = usual_measures(data.schema, by_lists=top is not None)
    metric = metric or measures[0]
    if metric not in measures:
        raise unknown("metric", metric, measures)

    without_folds = data.with_folds({})  # the validation rows are a fifth, whatever folds were published
    objective = _Objective(model, usual_split(without_folds, seed=seed), metric, top)
    finished = _search(objective, trials, seed, client)
    best = min(finished, key=lambda trial: objective.loss(trial.score))
    return Tuning(
        model=_with_settings(model, best.settings),
        settings=best.settings,
        metric=metric,
        score=best.score,
        trials=pd.DataFrame([{"trial": trial.number, metric: trial.score, **trial.settings} for trial in finished]),
    )
