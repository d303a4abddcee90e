"""Loops whose steps work on single numbers."""

import numpy as np

from plain.timing import plain_row


def pendulum(angle):
    speed = 0.0
    for step in range(200_000):
        speed += 1e-3 * (np.cos(step * 1e-3) - np.sin(angle) - 0.5 * speed)
        angle += 1e-3 * speed
    return angle


def pendulum_by_hand(xf, angle):
    def advance(step, state):
        angle, speed = state
        speed += 1e-3 * (xf.numpy.cos(step * 1e-3) - xf.numpy.sin(angle) - 0.5 * speed)
        return angle + 1e-3 * speed, speed

    return xf.lax.fori_loop(0, 200_000, advance, (angle, 0.0))[0]


def longest_collatz(starts):
    longest = 0
    for n in starts:
        steps = 0
        while n != 1:
            n = n // 2 if n % 2 == 0 else 3 * n + 1
            steps += 1
        longest = max(longest, steps)
    return longest


def longest_collatz_by_hand(xf, starts):
    def advance(state):
        n, steps = state
        return xf.numpy.where(n % 2 == 0, n // 2, 3 * n + 1), steps + 1

    def visit(longest, n):
        _, steps = xf.lax.while_loop(lambda state: state[0] != 1, advance, (n, 0))
        return xf.numpy.maximum(longest, steps), None

    return xf.lax.scan(visit, 0, starts)[0]


def insertion_sort(a):
    for i in range(1, len(a)):
        key, j = a[i], i
        while j > 0 and a[j - 1] > key:
            a[j] = a[j - 1]
            j -= 1
        a[j] = key
    return a[::7]


def insertion_sort_by_hand(xf, a):
    def insert(i, a):
        key = a[i]
        is_misplaced = lambda state: (state[1] > 0) & (state[0][state[1] - 1] > key)
        shift = lambda state: (state[0].at[state[1]].set(state[0][state[1] - 1]), state[1] - 1)
        a, j = xf.lax.while_loop(is_misplaced, shift, (a, i))
        return a.at[j].set(key)

    return xf.lax.fori_loop(1, len(a), insert, a)[::7]


def warping_distance(x, y):
    cost = np.full((len(x) + 1, len(y) + 1), np.float32(1e9))
    cost[0, 0] = 0
    for i in range(1, len(x) + 1):
        for j in range(1, len(y) + 1):
            best = min(cost[i - 1, j], cost[i, j - 1], cost[i - 1, j - 1])
            cost[i, j] = abs(x[i - 1] - y[j - 1]) + best
    return cost[-1, -1]


def warping_distance_by_hand(xf, x, y):
    least = xf.numpy.minimum

    def row(i, cost):
        def cell(j, cost):
            best = least(least(cost[i - 1, j], cost[i, j - 1]), cost[i - 1, j - 1])
            return cost.at[i, j].set(abs(x[i - 1] - y[j - 1]) + best)

        return xf.lax.fori_loop(1, len(y) + 1, cell, cost)

    cost = xf.numpy.full((len(x) + 1, len(y) + 1), 1e9).at[0, 0].set(0)
    return xf.lax.fori_loop(1, len(x) + 1, row, cost)[-1, -1]


def _normal(*sizes):
    rng = np.random.RandomState(0)
    return tuple(rng.randn(size).astype(np.float32) for size in sizes)


_starts = lambda: (np.arange(1, 5000, dtype=np.int32),)
ROWS = [
    plain_row("pendulum, 200,000 steps", pendulum, pendulum_by_hand, lambda: (1.0,), 20, 1e-2),
    plain_row("Collatz to 5,000", longest_collatz, longest_collatz_by_hand, _starts, 20),
    plain_row(
        "insertion sort, 1,500", insertion_sort, insertion_sort_by_hand, lambda: _normal(1500), 20
    ),
    plain_row(
        "time warping, 500 x 500",
        warping_distance,
        warping_distance_by_hand,
        lambda: _normal(500, 500),
        20,
    ),
]
