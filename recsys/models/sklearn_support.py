"""The scikit-learn tags of the rating and click models, which are regressors to it."""

from __future__ import annotations

from typing import Any

_ASKS_REGRESSORS_FOR_PROBABILITIES = (1, 9)  # the first version whose scorers do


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
