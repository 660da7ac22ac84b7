"""The settings that several factor models share."""

from recsys.limits import MAX_CHAINS, MAX_DRAWS, MAX_FEATURES, MAX_RANK
from recsys.models.factor.state import SOLVERS
from recsys.models.settings import setting

_OPTIMISERS = {"solver": ("sgd", "als")}
_SAMPLER = {"solver": ("mcmc",)}
_RANKS = [8, 16, 32, 64]

EPOCHS = setting(
    None,
    "Passes over the rows. By default SGD and ALS stop early, and MCMC takes 130 to 200.",
    low=1,
    high=1e6,
    search={"mcmc": [100, 200, 400]},
)
REG = setting(
    None,
    "L2 penalty; by default it is chosen on held-out rows.",
    high=1e9,
    search={"sgd": (0.01, 1.0), "als": (1.0, 100.0)},
    only_if=_OPTIMISERS,
)
REG_BIAS = setting(
    None,
    "Penalty on the biases w; by default it follows from reg.",
    high=1e9,
    search={"sgd": (0.001, 1.0), "als": (0.5, 100.0)},
    only_if=_OPTIMISERS,
)
REG_INTERCEPT = setting(0.0, "Penalty on the intercept w0.", high=1e9, only_if=_OPTIMISERS)
REG_GROUPS = setting(None, "Multipliers of the penalties, by column, block or '(history)'.", only_if=_OPTIMISERS)
LEARNING_RATE = setting(
    None,
    "AdaGrad's learning rate; one for plain SGD, such as 0.005, is far too low.",
    above=True,
    high=1e6,
    search=(0.05, 0.8),
    only_if={"solver": ("sgd",)},
)
EARLY_STOPPING = setting(
    None, "Stop at the best epoch on held-out rows; by default, unless epochs is set.", only_if=_OPTIMISERS
)
ACCELERATE = setting(
    None,
    "Learn in fewer epochs, from a higher penalty that falls to reg; by default, unless reg is set.",
    only_if=_OPTIMISERS,
)
MONITOR = setting("loss", "What is measured on validation rows.", choices=("loss", "auc"))
HASH_SIZE = setting(None, "Hash the values into this many features.", low=1, high=MAX_FEATURES)

# MF and FM
SOLVER = setting("sgd", "How to learn.", choices=SOLVERS)
RANK = setting(
    None,
    "The number of factors; by default 16 or 32, by the amount of data.",
    high=MAX_RANK,
    search={"sgd": _RANKS, "als": _RANKS, "mcmc": [4, *_RANKS]},
)
BURN_IN = setting(
    None, "Sweeps to discard; by default, until the training loss levels off.", high=1e6, only_if=_SAMPLER
)
DRAWS = setting(
    None,
    "Sweeps to keep, of all chains together; by default as many as fit in 40 MB, from 16 up to 200 a chain.",
    low=1,
    high=MAX_DRAWS,
    only_if=_SAMPLER,
)
CHAINS = setting(1, "Independent chains, whose draws are pooled.", low=1, high=MAX_CHAINS, only_if=_SAMPLER)

# FFM and Poly2
FLAT_EPOCHS = EPOCHS.but(help="Passes over the rows. By default it stops early.", search=None)
FLAT_REG = REG.but(search=(1e-5, 0.1))
FLAT_REG_BIAS = REG_BIAS.but(search=(1e-4, 0.1))
FLAT_LEARNING_RATE = LEARNING_RATE.but(search=(0.1, 2.0))
NORMALIZE = setting(True, "Scale each row's values to unit length.")
MIN_COUNT = setting(
    2, "Values seen fewer times share one feature, which unseen values get too.", low=1, search=[1, 2, 3, 5, 10]
)
