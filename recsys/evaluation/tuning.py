"""Hyperparameter search with Optuna, on validation rows cut from the training rows."""

from __future__ import annotations

import logging
import math
from collections.abc import Mapping
from dataclasses import dataclass
from types import ModuleType
from typing import Any, NamedTuple

import pandas as pd

from recsys.data.inputs import training_rows
from recsys.errors import InputError, warn
from recsys.evaluation.capabilities import is_recsys_model, search_space
from recsys.evaluation.defaults import (
    LOWER_IS_BETTER,
    Split,
    list_length_for,
    require_measure,
    usual_measures,
    usual_split,
)
from recsys.evaluation.external.settings import Adjustable
from recsys.evaluation.jobs import run_jobs
from recsys.evaluation.measuring import ListScope, fit_and_measure
from recsys.evaluation.search_space import Space, checked_space, declared_space, suggest
from recsys.evaluation.specs import model_spec, settings_text
from recsys.limits import require_memory
from recsys.lists.selection import require_count
from recsys.models.list_model import require_order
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
        trials: A frame with each trial's number, score and settings. A trial that failed has no score.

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

    adjustable: Adjustable
    split: Split
    metric: str
    top: int | None  # the length of the lists to judge, or None to measure predictions
    order: str  # of a rating model's lists

    def loss(self, score: float) -> float:
        """Return a score as something to minimise."""
        return score if self.metric in LOWER_IS_BETTER else -score


class _Trial(NamedTuple):
    number: int
    settings: dict[str, Any]
    score: float = float("nan")  # until it has run, and if it has failed
    failure: str | None = None


def _optuna() -> ModuleType:
    try:
        import optuna
    except ImportError:
        raise InputError("tuning needs Optuna: install recsys with its `tune` extra") from None
    return optuna


def require_tunable(model: Any) -> None:
    """Raise `InputError` unless Optuna is installed and the model says where to search."""
    _optuna()
    declared_space(search_space(model))


def _in_effect(adjustable: Adjustable, settings: dict[str, Any]) -> dict[str, Any]:
    """Return a trial's settings without those that the others rule out, such as a learning rate under ALS."""
    if not is_recsys_model(adjustable.model):
        return settings
    ignored = adjustable.with_settings(settings).ignored_settings()
    return {name: value for name, value in settings.items() if name not in ignored}


def _run_trial(objective: _Objective, trial: _Trial) -> _Trial:
    """Return the trial with its score. Settings that the model refuses, or diverges with, end only their own trial."""
    trial = trial._replace(settings=_in_effect(objective.adjustable, trial.settings))
    split = objective.split
    try:
        model = objective.adjustable.with_settings(trial.settings)
        measured = fit_and_measure(
            model, split.train, split.test, top=objective.top, scope=ListScope.of(split, objective.order)
        )
    except InputError as error:
        if trial.number == 0:
            raise
        return trial._replace(failure=str(error))
    return trial._replace(score=measured.scores[objective.metric])


def _search(objective: _Objective, space: Space, count: int, seed: int, client: Any) -> list[_Trial]:
    """Run the trials, and return them in order. Trial 0 is the model as given, of which Optuna is not told."""
    optuna = _optuna()
    with quiet(logging.getLogger(optuna.storages.InMemoryStorage.__module__)):  # it announces each new study
        study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed, constant_liar=True))
    finished = []
    batches = spans(count if space else 1, _BATCH)
    for batch in track(batches, "tuning", len(batches)):
        proposals = {number: study.ask() for number in range(max(batch.start, 1), batch.stop)}
        trials = [_Trial(0, settings={})] if batch.start == 0 else []
        for number, proposal in proposals.items():
            trials.append(_Trial(number, {name: suggest(proposal, name, space[name]) for name in space}))
        for trial in sorted(run_jobs(_run_trial, objective, trials, client=client)):
            finished.append(trial)
            if trial.number not in proposals:
                continue
            if math.isnan(trial.score):
                study.tell(proposals[trial.number], state=optuna.trial.TrialState.FAIL)
            else:
                study.tell(proposals[trial.number], objective.loss(trial.score))
    return finished


def _warn_of_failures(trials: list[_Trial]) -> None:
    failed = [trial for trial in trials if trial.failure]
    if failed:
        settings = ", ".join(settings_text(failed[0].settings))
        warn(f"{len(failed)} of {len(trials)} trials failed, the first with {settings}: {failed[0].failure}")


def tune(
    model: Any,
    data: Any,
    trials: int = 30,
    *,
    space: Mapping[str, Any] | None = None,
    metric: str | None = None,
    top: int | None = None,
    order: str = "best",
    by: str | None = None,
    seed: int = 0,
    client: Any = None,
) -> Tuning:
    """Search a space of settings, or else those that a model leaves at their defaults. This needs the `tune` extra.

    The first trial changes nothing, so on the validation rows the result is never worse than the model as given.

    Args:
        model: A name such as "mf:solver=als", an import path, a model, or a class or function that makes one.
        data: Training rows only. A fifth of them are the validation rows: the latest, for a log that has times.
        trials: The number of fits.
        space: The only settings to search, each with a tuple `(low, high)` or a list of choices. A range above 0 is
            searched on a log scale. By default it is the model's `search_space`, which ours and Surprise's have.
        metric: One of `evaluate`'s measures; by default RMSE for ratings, log loss for clicks, F1 for tags, and NDCG
            for lists. A measure of lists, such as "ndcg", tunes a rating model's lists too.
        top: Judge lists of this length. On a log, or for a model that only ranks, it is 10 by default.
        order: As for `compare`.
        by: A way to split off the validation rows, as in `Dataset.split`, or the name of a published fold.
        seed: Fixes the validation rows and the search.
        client: A Dask client, to run the trials on its cluster.

    Returns:
        A `Tuning`, whose `model` has the best settings and is yet to be fitted.

    Example:
        >>> tuning = recsys.tune("baseline", recsys.synthetic(50, 40, 800), trials=3)
        >>> tuning.metric, len(tuning.trials)
        ('rmse', 3)
        >>> space = {"reg_user": (0, 50), "epochs": [1, 10]}
        >>> list(recsys.tune("baseline", recsys.synthetic(50, 40, 800), trials=3, space=space).trials)
        ['trial', 'rmse', 'reg_user', 'epochs']

    References:
        Bergstra, Bardenet, Bengio and Kégl 2011, "Algorithms for hyper-parameter optimization".
    """
    spec = model_spec(model)
    model = spec.build()
    adjustable = Adjustable(model, spec.maker)
    _optuna()
    ranges = declared_space(search_space(model)) if space is None else checked_space(adjustable, space)
    data = spec.view(training_rows(data))
    require_count(trials, "trials")
    require_order(order)
    require_memory(_BYTES_PER_TRIAL * int(trials), f"the record of {trials:,} trials", "lower trials")
    top = list_length_for(data, top, [metric], [model])
    measures = usual_measures(data.schema, by_lists=top is not None)
    metric = metric or measures[0]
    require_measure(metric, measures)

    if by is None:
        data = data.with_folds({})  # the validation rows are a fifth, whatever folds were published
    objective = _Objective(adjustable, usual_split(data, by, seed), metric, top, order)
    finished = _search(objective, ranges, trials, seed, client)
    _warn_of_failures(finished)
    best = min((trial for trial in finished if not trial.failure), key=lambda trial: objective.loss(trial.score))
    return Tuning(
        model=adjustable.with_settings(best.settings),
        settings=best.settings,
        metric=metric,
        score=best.score,
        trials=pd.DataFrame([{"trial": trial.number, metric: trial.score, **trial.settings} for trial in finished]),
    )
