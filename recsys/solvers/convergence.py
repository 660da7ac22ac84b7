"""Split rank-normalised R-hat and bulk effective sample size, as Stan and ArviZ compute them.

Each function takes (chains, draws, quantities) samples. See Vehtari, Gelman, Simpson, Carpenter and Bürkner 2021,
"Rank-normalization, folding, and localization: an improved R-hat for assessing convergence of MCMC".
"""

from __future__ import annotations

import numpy as np
import pandas as pd

FEWEST_DRAWS = 4  # of each chain, so that both of its halves have a variance

_BLOM_OFFSET = 3 / 8  # of ranks, which makes their normal scores nearly unbiased


def _halves(samples: np.ndarray) -> np.ndarray:
    """Return each half of a chain as a chain of its own, so that a drift shows as a disagreement."""
    half = samples.shape[1] // 2
    return np.concatenate([samples[:, :half], samples[:, -half:]], dtype=np.float64)


def _normal_scores(samples: np.ndarray) -> np.ndarray:
    """Replace each value with the normal quantile of its rank among all the chains' draws."""
    from scipy.special import ndtri

    chains, draws, quantities = samples.shape
    ranks = pd.DataFrame(samples.reshape(chains * draws, quantities)).rank().to_numpy()
    shares = (ranks - _BLOM_OFFSET) / (len(ranks) + 1 - 2 * _BLOM_OFFSET)
    return ndtri(shares).reshape(samples.shape)


def _variances(samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean variance within a chain, and the estimate of the posterior's from all the chains."""
    draws = samples.shape[1]
    within = samples.var(axis=1, ddof=1).mean(axis=0)
    between = samples.mean(axis=1).var(axis=0, ddof=1)
    return within, within * (draws - 1) / draws + between


def _scale_reduction(samples: np.ndarray) -> np.ndarray:
    within, overall = _variances(_normal_scores(samples))
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.sqrt(overall / within)


def r_hat(samples: np.ndarray) -> np.ndarray:
    """Return each quantity's R-hat: the larger of those of its location and of its spread.

    It is NaN for a quantity that never changes, and for chains that are too short.
    """
    if samples.shape[1] < FEWEST_DRAWS:
        return np.full(samples.shape[2], np.nan)
    halves = _halves(samples)
    folded = np.abs(halves - np.median(halves, axis=(0, 1)))
    return np.fmax(_scale_reduction(halves), _scale_reduction(folded))


def _autocorrelations(samples: np.ndarray) -> np.ndarray:
    """Return (lags, quantities) autocorrelations, in which any disagreement between the chains counts too."""
    draws = samples.shape[1]
    spectrum = np.fft.rfft(samples - samples.mean(axis=1, keepdims=True), n=2 * draws, axis=1)
    covariances = np.fft.irfft((np.abs(spectrum) ** 2).mean(axis=0), axis=0)[:draws] / draws
    within, overall = _variances(samples)
    with np.errstate(divide="ignore", invalid="ignore"):
        correlations = 1 - (within - covariances) / overall
    correlations[0] = 1
    return correlations


def _autocorrelation_time(correlations: np.ndarray) -> np.ndarray:
    """Return the sum of the autocorrelations at all lags, both ways, by Geyer's initial monotone sequence.

    The sums of neighbouring lags are positive and falling, so they are used only until noise makes one negative.
    """
    pair_count = max((len(correlations) - 1) // 2, 1)
    even = correlations[0 : 2 * pair_count : 2]
    pairs = even + correlations[1 : 2 * pair_count : 2]
    is_used = np.logical_and.accumulate(pairs > 0)
    is_used[-1] = False
    total = np.sum(np.minimum.accumulate(pairs), axis=0, where=is_used)

    # The next even lag steadies the estimate for a chain whose neighbouring draws are negatively correlated.
    first_unused = is_used.sum(axis=0), np.arange(pairs.shape[1])
    remainder = np.where(pairs[first_unused] >= 0, even[first_unused], np.maximum(even[first_unused], 0))
    return 2 * total - 1 + remainder


def effective_sample_size(samples: np.ndarray) -> np.ndarray:
    """Return how many independent draws would locate each quantity's distribution as well as these do.

    It is NaN for a quantity that never changes, and for chains that are too short.
    """
    if samples.shape[1] < FEWEST_DRAWS:
        return np.full(samples.shape[2], np.nan)
    halves = _halves(samples)
    count = halves.shape[0] * halves.shape[1]
    time = _autocorrelation_time(_autocorrelations(_normal_scores(halves)))
    size = count / np.maximum(time, 1 / np.log10(count))
    return np.where(np.ptp(halves, axis=(0, 1)) > 0, size, np.nan)
