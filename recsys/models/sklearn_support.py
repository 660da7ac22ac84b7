"""How the rating and click models get on with scikit-learn, to which they are regressors.

A scorer treats a click model as it would any regressor, and tells it nothing of the metric. So the two functions
that make up for this look for the scorer among the model's callers. Should they not find it, the scorer fails with
scikit-learn's own error.
"""

from __future__ import annotations

import sys
import traceback
from typing import Any

import numpy as np

from recsys.errors import InputError

_SCORER_MODULE = "sklearn.metrics._scorer"
# These hand predictions on as they are. Any other caller, such as a user's wrapper, may turn them into labels.
_PASSING_ON = {_SCORER_MODULE, "sklearn.utils._response", "sklearn.pipeline", "sklearn.model_selection._search"}
_FRAMES_TO_CALLER = 3  # past `_calling_scorer`, the function here that called it, and the model's method
_ASKS_REGRESSORS_FOR_PROBABILITIES = (1, 9)  # the first version whose scorers do
_METRICS_OF_LABELS = {
    "accuracy_score",
    "balanced_accuracy_score",
    "cohen_kappa_score",
    "f1_score",
    "fbeta_score",
    "hamming_loss",
    "jaccard_score",
    "matthews_corrcoef",
    "negative_likelihood_ratio",
    "positive_likelihood_ratio",
    "precision_score",
    "recall_score",
    "zero_one_loss",
}


def _scorers_need_a_classifier() -> bool:
    import sklearn

    version = tuple(int(part) for part in sklearn.__version__.split(".")[:2] if part.isdigit())
    return version < _ASKS_REGRESSORS_FOR_PROBABILITIES


def sklearn_tags(*, takes_sparse: bool, has_learned_clicks: bool) -> Any:
    """Return the tags of a regressor.

    The exception is a fitted click model under scikit-learn 1.8 or earlier, whose scorers refuse to ask a regressor
    for probabilities. There it must pass for a classifier, or "roc_auc" and "neg_log_loss" could not score it.
    """
    from sklearn.utils import ClassifierTags, InputTags, RegressorTags, Tags, TargetTags

    is_classifier = has_learned_clicks and _scorers_need_a_classifier()
    return Tags(
        estimator_type="classifier" if is_classifier else "regressor",
        target_tags=TargetTags(required=True),
        classifier_tags=ClassifierTags(multi_class=False) if is_classifier else None,
        regressor_tags=None if is_classifier else RegressorTags(),
        input_tags=InputTags(sparse=takes_sparse, categorical=True, string=True, allow_nan=True),
    )


def _calling_scorer() -> Any:
    """Return the scorer that will get the model's answer unchanged, or None."""
    for frame, _ in traceback.walk_stack(sys._getframe(_FRAMES_TO_CALLER)):
        module = frame.f_globals.get("__name__")
        if module not in _PASSING_ON:
            return None
        if module == _SCORER_MODULE and frame.f_code.co_name == "_score":
            return frame.f_locals.get("self")
    return None


def as_scorer_expects(model: Any, probabilities: np.ndarray) -> np.ndarray:
    """Return the (rows, 2) answer of a click model's `predict_proba` or, to a scorer, the positive class's column.

    Metrics such as `roc_auc_score` take only that column, which scikit-learn picks out for classifiers alone.
    """
    options = getattr(_calling_scorer(), "_kwargs", None)
    if options is None or model.__sklearn_tags__().estimator_type == "classifier":
        return probabilities
    is_click_positive = options.get("pos_label") in (None, 1)
    return probabilities[:, int(is_click_positive)]


def refuse_scorer_of_labels(model: str) -> None:
    """Raise an error that gives the remedy, if a scorer such as "accuracy" has called a click model's `predict`."""
    function = getattr(_calling_scorer(), "_score_func", None)
    metric = getattr(function, "__name__", None)
    if metric in _METRICS_OF_LABELS:
        raise InputError(
            f"{metric} needs class labels, but {model} predicts the probability of a click; "
            "use recsys.sklearn.FMClassifier, or score by 'roc_auc' or 'neg_log_loss'"
        )
