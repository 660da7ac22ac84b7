"""Measures of error, as plain functions of (truth, predictions, optional weights)."""

import numpy as np

_LEAST_PROBABILITY = 1e-15


def mae(y: np.ndarray, predicted: np.ndarray, weight: np.ndarray | None = None) -> float:
    """Return the mean absolute error."""
    return float(np.average(np.abs(y - predicted), weights=weight))


def rmse(y: np.ndarray, predicted: np.ndarray, weight: np.ndarray | None = None) -> float:
    """Return the root mean squared error."""
    return float(np.sqrt(np.average((y - predicted) ** 2, weights=weight)))


def log_losses(y: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """Return each row's log loss."""
    likelihood = np.where(y > 0, predicted, 1 - predicted)
    return -np.log(np.clip(likelihood, _LEAST_PROBABILITY, 1))


def log_loss(y: np.ndarray, predicted: np.ndarray, weight: np.ndarray | None = None) -> float:
    """Return the mean log loss for targets of 0 and 1. A certain and wrong prediction costs about 35."""
    return float(np.average(log_losses(y, predicted), weights=weight))


def _wins(y: np.ndarray, predicted: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Return the share of the other class that each row is rightly ordered against. Ties count one half."""
    rank = np.unique(predicted, return_inverse=True)[1]
    positive = np.bincount(rank, weight * (y > 0))
    negative = np.bincount(rank, weight * (y <= 0))
    if not positive.any() or not negative.any():
        return np.full(len(y), np.nan)
    negatives_below = (np.cumsum(negative) - negative / 2) / negative.sum()
    positives_above = 1 - (np.cumsum(positive) - positive / 2) / positive.sum()
    return np.where(y > 0, negatives_below[rank], positives_above[rank])


def auc(y: np.ndarray, predicted: np.ndarray, weight: np.ndarray | None = None) -> float:
    """Return the chance that a positive row outscores a negative one, or NaN without both. Ties count one half."""
    weight = np.ones(len(y)) if weight is None else weight
    return float(np.average(_wins(y, predicted, weight), weights=weight))


def auc_parts(y: np.ndarray, predicted: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Return a value for each row, whose weighted mean is the AUC and varies as that does (DeLong et al. 1988)."""
    wins = _wins(y, predicted, weight)
    area = np.average(wins, weights=weight)
    positive_share = np.average(y > 0, weights=weight)
    return area + (wins - area) / np.where(y > 0, positive_share, 1 - positive_share)
