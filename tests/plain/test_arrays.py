"""NumPy's calls, views and writes in place, against NumPy."""

import copy

import numpy as np
import pytest
import scipy.special
from support.plain import cases, check, programs_in

V, W = [3.0, -1.0, 4.0, -1.5, 5.0, 9.0], [-2.0, 6.0, -5.0, -3.0, -5.5, -8.0]
LONG = np.sin(np.arange(20.0))
A = np.sin(np.arange(100.0) ** 2).reshape(10, 10)


@cases(V, W)
def settle(u):
    while np.abs(u[2:] + u[:-2] - 2 * u[1:-1]).max() > 1e-2:
        u[1:-1] = (u[2:] + u[:-2]) / 2
    return u[u > -4].mean()


def scale(row, factor):
    row *= factor


@cases(V, W)
def views_share_writes(x):
    alias, matrix = x, x.reshape(2, 3)
    column, copied, flipped = matrix.T[1], matrix.T.ravel(), np.flip(matrix, 1)
    if x[0] > 0:
        scale(column, 2)
    alias += 1
    copied[0] = 7
    flipped[0, 0] = -4
    np.split(x, 2)[1][:1].fill(8)
    matrix.flat[1] = 0.5
    return x, matrix, column, copied, alias is x


@cases(V, W)
def real_arrays_take_traced_values(x):
    out, counts = np.empty((2, 3)), np.zeros(2, int)
    first, rows = out[0, ::-1], [out[1]]
    out[:] = 1
    for value in x:
        counts[int(value > 0)] += 1
    if x[0] > 0:
        first[0] = 5
    out[1] = x[:3]
    counts[0] = x[3]
    return out, first, np.sum(rows), counts, copy.deepcopy(rows)


@cases(LONG, -LONG)
def swaps_buffers(u):
    new = np.zeros_like(u)
    for _ in range(15):
        scratch = np.zeros(2)
        scratch[0] += u[3]
        new[1:-1] = (u[2:] + u[:-2]) / 2 + scratch[0]
        u, new = new, u
    return u


@cases(LONG, -LONG)
def comes_to_share_one_buffer(x):
    new = np.zeros(len(x))
    while x.max() > 0.5:
        for i in range(len(x)):
            new[i] = (x[i - 1] + x[i]) / 2.5
        x = new
    return x


@cases(LONG, -LONG)
def insertion_sort(a):
    for i in range(1, len(a)):
        key, j = a[i], i - 1
        while j >= 0 and a[j] > key:
            a[j + 1] = a[j]
            j -= 1
        a[j + 1] = key
    return a


@cases((A, A[0]), (A.T, A[1]))
def eliminate(a, b):
    n = len(b)
    for k in range(n - 1):
        p = np.argmax(np.abs(a[k:, k])) + k
        if p != k:
            a[[k, p]] = a[[p, k]]
            b[k], b[p] = b[p], b[k]
        for i in range(k + 1, n):
            factor = a[i][k] / a[k, k]
            a[i, k:] -= factor * a[k, k:]
            b[i] -= factor * b[k]
    x = np.zeros(n)
    for i in range(n - 1, -1, -1):
        x[i] = (b[i] - np.dot(a[i, i + 1 :], x[i + 1 :])) / a[i, i]
    return x / 10


@cases(LONG, -LONG)
def windows(x):
    smooth = np.array([np.median(x[i - 1 : i + 2]) for i in range(1, len(x) - 1)])
    for i in range(0, len(x), 2):
        x[i : i + 2] = x[i : i + 2][::-1]
    return smooth, x, [np.cumsum(x[i : i + 3])[-1] for i in range(len(x))]


@cases(V, W)
def masks(x):
    z, alive = np.zeros(6, complex), np.ones(6, bool)
    for _ in range(10):
        z[alive] = z[alive] ** 2 + x[alive] / 9
        alive[np.abs(z) > 2] = False
    (positive,) = np.where(x > 0)
    x[positive] += len(positive)
    return alive, x, np.linalg.norm(x[x < 0]), positive[0], x[x < 0].shape[0]


@cases((V, 2), (V, -6), (V, 6), (V, -7))
def indices_are_checked(x, i):
    x[i] = 0
    return x, np.arange(6)[i], np.take(x, [i, 0])


@cases(V, W)
def functions(x):
    out, matrix = np.zeros(6), np.outer(x, x)
    np.multiply(x, 2, out=out)
    np.add(out, 1, out, where=x > 0)
    np.add.at(out, [0, 0, 1], x[:3])
    np.fill_diagonal(matrix, 99)
    x.sort()
    return (
        [out, np.maximum.accumulate(x), np.subtract.outer(x, x), np.fft.rfft(x), np.float64(x[0])],
        [np.linalg.cholesky(np.tril(matrix)), np.concatenate([[x[0], 1], x]), np.r_[x, 0]],
        [np.dot([x[0], 1], (2, 3)), np.eye(6).dot(x), x.astype(int), scipy.special.erf(x)],
        [np.vectorize(lambda v: v if v > 0 else 0.0)(x), isinstance(x, np.ndarray), x.tolist()],
    )


@cases(2.0, 1.0)
def singular(x):
    return np.linalg.solve(np.array([[x, 1], [1, 1]]), [1, 2])


@cases(V, W)
def trajectory(x):
    states = [x]
    for step in range(30):
        x = x + 0.1 * np.sin(x) * step
        states.append(x)
    states[3][0] = 1
    return np.array(states)


@cases(V, W)
def appends_one_array_many_times(x):
    states = []
    for _ in range(12):
        x += 1
        states.append(x)
    return np.stack(states)


@cases(V, W)
def unusual_views_and_copies(x):
    square = np.outer(x, x)
    np.einsum("ii->i", square)[:] = 0
    square.mT[0, 1], x.view()[0], x.conj()[1], np.diff(x, 0)[2] = 1, 2, 3, 4
    windows = np.lib.stride_tricks.sliding_window_view(x, 3)
    x.flat[:2][0] = square[np.array(1)][0] = np.zeros_like(square.T).ravel()[0] = 9
    logs, z = np.log(x), np.zeros(6, complex)
    np.nan_to_num(logs, copy=False)
    np.clip(x, -3, 3, x)
    z.imag = x
    return square, windows, logs, z, np.block([[np.eye(1), x[None]], [x[:, None], square]])


@cases(([1, 2, 2, 0], 1.0), ([1, -2, 0, 0], 1.0), ([1, 4, 1, 1], 1.0), ([0, 1, 2, 3], np.nan))
def errors_of_numpy(k, x):
    k[0] = x
    return 2**k, np.take_along_axis(np.arange(4.0), k, 0), np.unique(k).size, np.median(k[k > 0])


@cases(V, W)
def returns_a_view_or_gives_up(x):
    for _ in range(20):
        if abs(x[0]) < 1e-3:
            return x[:2]
        x[0] /= 4
    print("did not converge")


@cases(V, W)
def keeps_a_name_for_a_swapped_buffer(x):
    u, v = x, np.zeros(6)
    for _ in range(11):
        v[:] = u * 0.5
        u, v = v, u
    return x


@pytest.mark.parametrize("program", programs_in(globals()))
def test_program(program):
    check(program, *program.cases, tolerance=2e-4)
