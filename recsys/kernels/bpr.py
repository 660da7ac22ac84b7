"""Bayesian personalised ranking of tags, for PITF."""

from typing import Any

from recsys.kernels.jit import LANES, Array, f32, inline, kernel
from recsys.kernels.simd import load, store, total, zero
from recsys.kernels.special import below, log, sigmoid


@inline
def _score(post: Array, tag: int, tags: Array) -> float:
    products = zero()
    for c in range(0, tags.shape[1], LANES):
        products += load(post, (0, c)) * load(tags, (tag, c))
    return total(products)


@kernel
def bpr_steps(order: Array, pairs: Array, posts: Any, lottery: Array, rivals: int, rate: float, reg: float, key: int,
              users: Array, items: Array, tags: Array, post: Array, given: Array) -> float:  # fmt: skip
    """For each tag of each post in `order`, step it above `rivals` tags that the post lacks.

    A score is [user, item]·tag, so `tags` is twice as wide as `users` and `items`. pairs: (posts, 2).
    posts: CSR of each one's tags. Rivals are drawn from `lottery`. Scratch: post (1, tag width),
    and given (tags,) all False. Returns the sum of the losses.
    """
    indptr, tag, _ = posts
    width, step, keep = users.shape[1], f32(rate), f32(1 - rate * reg)
    loss, draws = 0.0, 0
    for r in order:
        user, item = pairs[r, 0], pairs[r, 1]
        for c in range(0, width, LANES):
            store(post, (0, c), load(users, (user, c)))
            store(post, (0, width + c), load(items, (item, c)))
        for p in range(indptr[r], indptr[r + 1]):
            given[tag[p]] = True
        for _ in range(rivals):
            for p in range(indptr[r], indptr[r + 1]):
                draws += 1
                good, bad = tag[p], lottery[below(key, draws, len(lottery))]
                if given[bad]:
                    continue
                wrong = sigmoid(_score(post, bad, tags) - _score(post, good, tags))
                loss -= log(max(f32(1) - wrong, f32(1e-7)))
                pull = step * wrong
                for c in range(0, 2 * width, LANES):
                    own, better, worse = load(post, (0, c)), load(tags, (good, c)), load(tags, (bad, c))
                    store(post, (0, c), keep * own + pull * (better - worse))
                    store(tags, (good, c), keep * better + pull * own)
                    store(tags, (bad, c), keep * worse - pull * own)
        for p in range(indptr[r], indptr[r + 1]):
            given[tag[p]] = False
        for c in range(0, width, LANES):
            store(users, (user, c), load(post, (0, c)))
            store(items, (item, c), load(post, (0, width + c)))
    return loss
