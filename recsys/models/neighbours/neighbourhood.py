"""Ratings arranged for the neighbour kernels, and the threaded loops around those.

For user CF the anchors are users and the targets are items; item CF swaps them. The tally of an anchor and a
target is three numbers: Σ similarity × vote, Σ similarity, and the number of voters. There are two ways to get
it: search the target's raters for the nearest, or let the anchor's neighbours vote on every target in one pass.
"""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np

from recsys.arrays import offsets
from recsys.kernels.grouping import group
from recsys.kernels.jit import Array, aligned
from recsys.kernels.neighbours import (
    MOMENTS_WIDTH,
    POWERS,
    VOTERS,
    SimilarityRule,
    similarity_rows,
    vote_all,
    vote_pairs,
)
from recsys.parallel import balanced, run, spans
from recsys.progress import track
from recsys.sparse import Sparse

TALLY = 3  # numbers in a tally
_TALLY_WIDTH = 4  # the same, padded to a SIMD vector

# Rough costs, in visits to one rating, which decide between the two ways and size the threads' tasks.
_COST_PER_VOTER = 30  # of keeping a search's nearest raters
_PASS_COST_PER_ANCHOR = 100  # of sorting the neighbours
_PASS_COST_PER_TARGET = 10
_COST_PER_SEARCH = 2000
_LEAST_TASK_COST = 5e5
_MOST_TASK_COST = 1e8
_MOST_BATCH_COST = 5 * 10**8
_MOST_BATCH_TALLIES = 1 << 21
# For so few pairs or anchors, estimating the costs would take longer than it could save.
_FEW_PAIRS = 1000
_FEW_ANCHORS = 8

_ANCHORS_PER_TASK = 16
_TASKS_PER_REPORT = 8  # for each thread, between two reports of progress


class Voters(NamedTuple):
    """The neighbours that vote on one pair, nearest first."""

    who: Array
    similarity: Array
    vote: Array


def nearest_first(neighbours: Array, similarity: Array) -> Array:
    """Sort neighbours by their positive float32 similarities, with ties going to the lower number."""
    # The bits of a positive float sort as it does, so one sort of integers handles both keys.
    bits = similarity.view(np.int32).astype(np.int64)
    keys = np.sort(-(bits << 32) + neighbours)
    return keys.astype(np.int32)  # the low half is the neighbour


class Neighbourhood:
    """Finds each anchor's most similar anchors when they are needed, and tallies their votes."""

    def __init__(
        self,
        ratings: Sparse,
        targets: int,
        compared: Array,
        votes: Array,
        measure: SimilarityRule,
        neighbours: int,
        precedence: Array | None = None,
    ) -> None:
        """Arrange the ratings by anchor and by target.

        Args:
            ratings: Who rated what, with a row for each anchor.
            targets: The number of its columns.
            compared: For each rating, the value that similarities are computed from.
            votes: For each rating, the value that it votes with.
            measure: How shared ratings become a similarity.
            neighbours: The most anchors that vote on one pair.
            precedence: The ratings' positions, in the order in which their anchors win ties. By default the anchor
                with the lower number wins, which is the only rule that `tally_all` can follow.
        """
        self.ties_by_number = precedence is None
        self.neighbours = min(neighbours, ratings.rows)
        self.targets = targets
        # Scaling by a power of two is exact, and keeps squares within float32.
        magnitude = max(compared.max(), -compared.min(), 1e-300)
        unit = 2.0 ** np.ceil(np.log2(magnitude))
        self.measure = measure._replace(unit=float(unit))
        self.by_anchor = ratings.with_values((compared / unit).astype(np.float32))
        self.ballots = ratings.with_values(votes.astype(np.float32))
        if precedence is None:
            indptr, order = group(ratings.column, targets)
        else:
            indptr, order = group(ratings.column.take(precedence), targets)
            order = precedence.take(order)
        self.by_target = Sparse(indptr, ratings.row.take(order), self.by_anchor.value.take(order))
        self.votes = self.ballots.value.take(order)  # one for each entry of `by_target`

    @cached_property
    def cost(self) -> Array:
        """The number of ratings that computing each anchor's similarities visits."""
        visits = offsets(self.by_target.counts.take(self.by_anchor.column))
        return np.diff(visits[self.by_anchor.indptr])

    def _scratch(self) -> tuple[Array, Array]:
        """Return the kernels' `moments` and `touched`, of which each thread needs its own."""
        anchors = self.by_anchor.rows
        return aligned(anchors, MOMENTS_WIDTH), np.empty(anchors + 1, np.int32)

    def tally_scratch(self) -> tuple[Array, Array]:
        """Return the kernels' `weights` and `places`, of which each thread needs its own."""
        return np.empty(self.by_anchor.rows, np.float32), np.empty(self.neighbours, np.int32)

    def similarities(self, anchors: Array) -> Array:
        """Return the (anchors, all anchors) similarities, with 0 for those that may not vote."""
        anchors = anchors.astype(np.int32)
        moments, touched = self._scratch()
        out = np.zeros((len(anchors), self.by_anchor.rows), np.float32)
        similarity_rows(anchors, self.by_anchor, self.by_target, self.measure, POWERS, moments, touched, out)
        return out

    def tally(self, anchor: Array, target: Array, threads: int) -> Array:
        """Return the (pairs, 3) tallies of `anchor[k]` and `target[k]`, by the faster way for each anchor."""
        busy = self._busy_anchors(anchor, target)
        if not len(busy):
            return self._tally_by_search(anchor, target, threads)

        # Group k holds the pairs of busy[k], and a last group those of all other anchors.
        group_of_anchor = np.full(self.by_anchor.rows, len(busy), np.int32)
        group_of_anchor[busy] = np.arange(len(busy))
        indptr, order = group(group_of_anchor.take(anchor), len(busy) + 1)
        tallies = np.empty((len(anchor), TALLY))
        others = order[indptr[len(busy)] :]
        tallies[others] = self._tally_by_search(anchor[others], target[others], threads)

        batch_size = min(_MOST_BATCH_TALLIES // self.targets, _MOST_BATCH_COST // len(self.votes))
        batches = spans(len(busy), batch_size)
        for batch in track(batches, "predicting", len(batches)):
            pairs = order[indptr[batch.start] : indptr[batch.stop]]
            every_target = self.tally_all(busy[batch], np.arange(self.targets), threads)
            tallies[pairs] = every_target[group_of_anchor[anchor[pairs]] - batch.start, target[pairs]]
        return tallies

    def _busy_anchors(self, anchor: Array, target: Array) -> Array:
        """Return the anchors with so many pairs that one pass over all ratings beats a search for each."""
        if len(anchor) <= _FEW_PAIRS or not self.ties_by_number:
            return np.zeros(0, np.int64)
        search_cost = self.by_target.counts.take(target) + _COST_PER_VOTER * self.neighbours
        pass_cost = len(self.votes) + _PASS_COST_PER_ANCHOR * self.by_anchor.rows + _PASS_COST_PER_TARGET * self.targets
        return np.flatnonzero(np.bincount(anchor, search_cost) > pass_cost)

    def _tally_by_search(self, anchor: Array, target: Array, threads: int) -> Array:
        """Tally each pair by a search, with the pairs grouped so that each anchor's similarities are computed once."""
        indptr, order = group(anchor, self.by_anchor.rows)
        anchors = np.flatnonzero(np.diff(indptr)).astype(np.int32)
        indptr = np.append(indptr[anchors], len(order))
        targets = target.take(order)
        grouped_tallies = np.empty((len(order), TALLY))

        def search(task: slice) -> None:
            self._search(anchors[task], indptr[task.start : task.stop + 1], targets, grouped_tallies)

        cost = np.diff(indptr) * _COST_PER_SEARCH
        if len(anchors) > _FEW_ANCHORS:
            cost = cost + self.cost[anchors]
        # The costs are rough, so cut the work as if for more threads than there are.
        tasks = balanced(cost, 4 * threads, least=_LEAST_TASK_COST, most=_MOST_TASK_COST)
        waves = spans(len(tasks), _TASKS_PER_REPORT * threads)
        for wave in track(waves, "predicting", len(waves)):
            run(search, tasks[wave], threads)

        tallies = np.empty_like(grouped_tallies)
        tallies[order] = grouped_tallies
        return tallies

    def _search(self, anchors: Array, indptr: Array, targets: Array, out: Array) -> tuple[Array, Array]:
        """Run `vote_pairs`. Return the last pair's voters: their similarities, and their places among its raters."""
        moments, touched = self._scratch()
        similarity = np.zeros(self.by_anchor.rows, np.float32)
        weights, places = self.tally_scratch()
        ratings = self.by_anchor, self.by_target, self.votes
        scratch = moments, touched, similarity, weights, places
        vote_pairs(anchors, indptr, targets, *ratings, self.measure, POWERS, *scratch, out)
        return weights, places

    def voters(self, anchor: int, target: int) -> Voters:
        """Return the neighbours that vote on one pair."""
        tally = np.empty((1, TALLY))
        weights, places = self._search(
            anchors=np.array([anchor], np.int32),
            indptr=np.array([0, 1]),
            targets=np.array([target], np.int32),
            out=tally,
        )
        nearest = np.argsort(-weights[: int(tally[0, VOTERS])], kind="stable")
        entries = self.by_target.indptr[target] + places[nearest]
        return Voters(
            who=self.by_target.column[entries],
            similarity=weights[nearest].astype(float),
            vote=self.votes[entries].astype(float),
        )

    def _ballots_for(self, targets: Array) -> Sparse:
        """Return the ballots for these targets alone, which are numbered by their positions."""
        position_of_target = np.full(self.targets, -1, np.int32)
        position_of_target[targets[targets >= 0]] = np.flatnonzero(targets >= 0)
        return self.ballots.renumber(position_of_target.take(self.ballots.column))

    def tally_all(self, anchors: Array, targets: Array, threads: int) -> Array:
        """Return the (anchors, targets, 3) tallies of every pair. An anchor or a target of -1 gets no votes."""
        # Leaving out the other targets' ballots costs as much as several anchors' passes over them.
        takes_all = len(anchors) <= _FEW_ANCHORS or np.array_equal(targets, np.arange(self.targets))
        ballots = self.ballots if takes_all else self._ballots_for(targets)
        has_votes = ballots.counts > 0
        known = np.flatnonzero((anchors >= 0) & (targets >= 0).any())
        out = aligned(len(anchors), self.targets if takes_all else len(targets), _TALLY_WIDTH)

        def vote(task: slice) -> None:
            rows = known[task]
            for row, similarity in zip(rows, self.similarities(anchors[rows]), strict=True):
                voters = np.flatnonzero((similarity > 0) & has_votes)
                order = nearest_first(voters, similarity[voters])
                vote_all(order, similarity, ballots, self.neighbours, POWERS, out[row])

        run(vote, spans(len(known), _ANCHORS_PER_TASK), threads)
        if takes_all:
            out = out.take(targets, axis=1, mode="clip")
            out[:, targets < 0] = 0
        return out[:, :, :TALLY]
