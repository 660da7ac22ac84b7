"""Factorise one feature's normal equations in place, and solve them.

`system` is (width + 2, width). Row 0 pairs the bias with the vector, row 1 + j belongs to factor j,
and the last row is the right-hand side. Only the upper triangle counts. The bias's own diagonal
and right-hand entries do not fit in these rows, so they travel as scalars.
"""

import math

from recsys.kernels.jit import LANES, Array, f32, inline
from recsys.kernels.simd import load, load8, store, total, zero
from recsys.kernels.tiles import CORNER, QUAD, TILE, add_outer, zero_corner, zero_tile

# The rows of the scratch array `scalars`. These have an entry for each gathered row of data:
BIAS_REGRESSOR = 0
TARGET = 1
# These have an entry for each factor:
NOISE = 2
INVERSE = 3  # of the Cholesky factor's diagonal
FORWARD = 4  # the result of forward substitution
SCALAR_ROWS = 5

_LEAST_PIVOT = 1e-6  # as a share of the diagonal entry; anything smaller is rounding error


@inline
def dot(left: Array, i: int, right: Array, j: int, start: int) -> float:
    """Return the dot product of left[i, start:] and right[j, start:]."""
    products = zero()
    for c in range(start, left.shape[1], LANES):
        products += load(left, (i, c)) * load(right, (j, c))
    return total(products)


@inline
def _add_tiles(rows: Array, count: int, i: int, start: int, sign: float, system: Array) -> None:
    """Add `sign` times rows i to i + TILE of rows[:count]ᵀ rows[:count], from column `start`."""
    for c in range(start, rows.shape[1], LANES):
        tile = zero_tile()
        for m in range(count):
            tile = add_outer(rows, (m, i), load(rows, (m, c)), tile)
        for k in range(TILE):
            store(system, (1 + i + k, c), load(system, (1 + i + k, c)) + sign * tile[k])


@inline
def add_gram(rows: Array, count: int, i: int, system: Array) -> None:
    """Add rows i to i + TILE of the upper triangle of rows[:count]ᵀ rows[:count].

    Where the diagonal lies in the second half of a vector, a square of half vectors takes the place of that vector.
    """
    if i % LANES == CORNER:
        corner = zero_corner()
        for m in range(count):
            corner = add_outer(rows, (m, i), load8(rows, (m, i)), corner)
        for k in range(CORNER):
            store(system, (1 + i + k, i), load8(system, (1 + i + k, i)) + corner[k])
    _add_tiles(rows, count, i, (i + CORNER) // LANES * LANES, f32(1), system)


@inline
def eliminate(line: int, start: int, inverse: float, forward: float, system: Array) -> None:
    """Finish one row of the Cholesky factor from column `start`, and its step of forward substitution."""
    last = len(system) - 1
    for c in range(start, system.shape[1], LANES):
        factor = inverse * load(system, (line, c))
        store(system, (line, c), factor)
        store(system, (last, c), load(system, (last, c)) - forward * factor)


@inline
def factorise(rank: int, system: Array, scalars: Array) -> None:
    """Factorise the vector's rows in panels of `TILE`, after the bias's row has been eliminated.

    This fills scalars[INVERSE] and scalars[FORWARD]. A direction that nothing determines is left at zero.
    """
    width = system.shape[1]
    for j in range(width):  # each entry holds the least usable pivot until its inverse is known
        scalars[INVERSE, j] = f32(_LEAST_PIVOT) * system[1 + j, j]
    for i in range(0, rank, TILE):
        start = i // LANES * LANES
        _add_tiles(system, 1 + i, i, start, f32(-1), system)
        for j in range(i, i + TILE):
            # The panel's later rows wait for this one, so they use it before the square root has scaled it.
            pivot = system[1 + j, j]
            inverse_pivot = f32(1) / pivot if pivot > scalars[INVERSE, j] else f32(0)
            for k in range(j + 1, i + TILE):
                multiple = inverse_pivot * system[1 + j, k]
                for c in range(start, width, LANES):
                    store(system, (1 + k, c), load(system, (1 + k, c)) - multiple * load(system, (1 + j, c)))
            inverse = math.sqrt(inverse_pivot)
            scalars[INVERSE, j] = inverse
            scalars[FORWARD, j] = inverse * system[width + 1, j]
            eliminate(1 + j, start, inverse, scalars[FORWARD, j], system)


@inline
def substitute_back(rank: int, system: Array, scalars: Array, solution: Array) -> None:
    """Set solution[0] to the vector that the factorised system gives for scalars[FORWARD] + scalars[NOISE].

    Standard normal noise makes this a draw whose precision is the system's matrix.
    """
    for c in range(0, system.shape[1], LANES):
        store(solution, (0, c), zero())
    # A vector load must wait for the scalar stores into it, so four factors share each wait.
    for quad in range((rank - 1) // QUAD, -1, -1):
        i = QUAD * quad
        for k in range(QUAD):
            later_quads = dot(system, 1 + i + k, solution, 0, i // LANES * LANES)
            scalars[FORWARD, i + k] += scalars[NOISE, i + k] - later_quads
        for k in range(QUAD - 1, -1, -1):
            remainder = scalars[FORWARD, i + k]
            for later in range(QUAD - 1, k, -1):
                remainder -= system[1 + i + k, i + later] * solution[0, i + later]
            solution[0, i + k] = scalars[INVERSE, i + k] * remainder
