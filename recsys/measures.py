"""Measures of error, as plain functions of (truth, predictions, optional weights)."""

import numpy as np


def mae(y: np.ndarray, predicted: np.ndarray, weight: np.ndarray | None = None) -> float:
    return float(np.average(np.abs(y - predicted), weights=weight))


def rmse(y: np.ndarray, predicted: np.ndarray, weight: np.ndarray | None = None) -> float:
    return float(np.sqrt(np.average((y - predicted) ** 2, weights=weight)))


def log_loss(y: np.ndarray, predicted: np.ndarray, weight: np.ndarray | None = None) -> float:
    """For targets of 0 and 1. A certain and wrong prediction costs about 35, not infinity."""
    right = np.where(y > 0, predicted, 1 - predicted)
    return float(np.average(-np.log(np.clip(right, 1e-15, 1)), weights=weight))


def auc(y: np.ndarray, predicted: np.ndarray, weight: np.ndarray | None = None) -> float:
    """The chance that a positive row outscores a negative one; ties count one half."""
    rank = np.unique(predicted, return_inverse=True)[1]
    weight = np.ones(len(y)) if weight is None else weight
    positive, negative = np.bincount(rank, weight * (y > 0)), np.bincount(rank, weight * (y <= 0))
    pairs = positive.sum() * negative.sum()
    return float(positive @ (np.cumsum(negative) - negative / 2) / pairs) if pairs else float("nan")
