import itertools
import pickle

import numpy as np
import pytest
from scipy.spatial import transform as reference
from support.checks import assert_close, check_derivatives
from support.optable import normal
from support.sweeps import sweep

import xlafront as xf
from xlafront.scipy.spatial.transform import Rotation, Slerp

sample = lambda *shape: normal(np.random.default_rng(shape), shape, "float64")
SEQUENCES = ["".join(s) for s in itertools.product("xyz", repeat=3) if s[0] != s[1] != s[2]]
QUATERNIONS = np.concatenate([sample(6, 4), np.eye(4), -np.eye(4), [[1e-3, 0, 2e-2, 1]]])


@pytest.fixture(autouse=True)
def in_double_precision():
    with xf.enable_x64():
        yield


def test_every_form():
    def forms(kind):
        r = kind.from_quat(QUATERNIONS)
        made = [kind.from_matrix(r.as_matrix()), kind.from_rotvec(r.as_rotvec(True), True)]
        made += [kind.from_mrp(r.as_mrp()), r.inv(), r * r[1], r[2:5], kind.identity(2)]
        made += [kind.concatenate([r[0], r[1:3]]), kind.from_quat([1, 2, 3, 4], scalar_first=True)]
        means = [r.mean(weights).as_matrix() for weights in (None, np.arange(15.0))]
        applied = r.apply([1, 2, 3], inverse=True), r[0].apply(sample(2, 3))
        values = r.as_matrix(), r.as_rotvec(), r.as_mrp(), r.magnitude(), len(list(r))
        return (
            [x.as_quat() for x in made],
            r.as_quat(True, scalar_first=True),
            means,
            applied,
            values,
        )

    assert_close(forms(Rotation), forms(reference.Rotation))


@pytest.mark.filterwarnings("ignore:Gimbal lock")
@sweep(4, seq=SEQUENCES + [s.upper() for s in SEQUENCES], dtype=["float32", "float64"])
def test_euler_angles(seq, dtype):
    locks = (0, 180) if seq[0] == seq[2] else (90, -90)
    angles = np.concatenate([80 * sample(6, 3), [[20, lock, 50] for lock in locks]])
    ours, theirs = (
        Rotation.from_euler(seq, angles.astype(dtype), True),
        reference.Rotation.from_euler(seq, angles, True),
    )
    assert_close([ours.as_quat(), ours.as_euler(seq)], [theirs.as_quat(), theirs.as_euler(seq)])


def test_a_matrix_that_is_slightly_off_gives_the_nearest_rotation():
    matrix = 2 * reference.Rotation.from_rotvec([1, 2, 0.5]).as_matrix() + 1e-3 * sample(3, 3)
    u, _, vh = np.linalg.svd(matrix)
    assert_close(Rotation.from_matrix(matrix).as_matrix(), u @ vh, 1e-6)


def test_derivatives_at_the_identity():
    def forms(v):
        r = Rotation.from_rotvec(v)
        return Rotation.from_matrix(r.as_matrix()).as_rotvec(), r.as_euler("xyz"), r.as_mrp()

    check_derivatives(forms, [np.zeros(3)])
    assert_close(xf.grad(lambda v: Rotation.from_rotvec(v).magnitude())(np.zeros(3)), np.zeros(3))


def test_slerp():
    times, at = [0, 1, 1.5, 4], np.array([0, 0.3, 1, 2, 4])
    path = Slerp.init(times, Rotation.from_quat(QUATERNIONS[:4]))
    want = reference.Slerp(times, reference.Rotation.from_quat(QUATERNIONS[:4]))(at)
    assert_close(xf.vmap(lambda path, t: path(t), (None, 0))(path, at).as_quat(), want.as_quat())
    assert_close(pickle.loads(pickle.dumps(path))(at).as_quat(), want.as_quat())


def test_random_rotations_are_uniform():
    matrices = np.asarray(Rotation.random(xf.random.key(0), 1000).as_matrix())
    assert_close(
        [matrices.mean(0), matrices.var(0)], [np.zeros((3, 3)), np.full((3, 3), 1 / 3)], 0.06
    )


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: Rotation.from_quat([1, 0, 0]), ValueError, r"\(\.\.\., 4\)"),
        (lambda: Rotation.from_euler("xY", [1, 2]), ValueError, "seq"),
        (lambda: Rotation.from_euler("xy", [1, 2, 3]), ValueError, r"\(\.\.\., 2\)"),
        (lambda: Rotation.identity().as_euler("xxy"), ValueError, "seq"),
        (lambda: len(Rotation.identity()), TypeError, "single"),
        (lambda: Rotation.identity(2).mean([1, 2, 3]), ValueError, "weight"),
        (lambda: Slerp.init([1, 1], Rotation.identity(2)), ValueError, "ascend"),
        (lambda: Slerp.init([1], Rotation.identity(1)), ValueError, "at least 2"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()
