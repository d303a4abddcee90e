"""scipy.signal's spectra, ndimage, interpolate, cluster and spatial."""

import numpy as np
import scipy.cluster.vq
import scipy.interpolate
import scipy.ndimage
import scipy.signal
import scipy.spatial.transform

from support.optable import Op, between, normal
from xlafront.scipy import interpolate, ndimage, signal
from xlafront.scipy.cluster import vq
from xlafront.scipy.spatial import transform


def row(name, ours, theirs, call, shapes, dtypes=("float32",), **options):
    """`call(module, *operands)` runs on our module and on SciPy's."""
    fun, reference = (lambda *xs: call(ours, *xs)), (lambda *xs: call(theirs, *xs))
    return Op(name, fun, reference, shapes, dtypes, **{"order": 1} | options)


def spectral(name, call, shapes, *args):
    return row(f"signal.{name}", signal, scipy.signal, call, shapes, *args)


def on_grid(module, values, points):
    grid = np.float32([-3, 0.5, 3]), np.float32([-3, 3])
    return module.RegularGridInterpolator(grid, values)(points)


def rotated(module, rotvec, vector):
    turn = module.Rotation.from_rotvec(rotvec)
    return turn.apply(vector), (turn * turn).as_rotvec(), turn.as_euler("zyx")


OPS = [
    spectral("detrend", lambda m, x: m.detrend(x, 0, bp=[2]), [[(5, 2)]], ("float32", "complex64")),
    spectral("stft", lambda m, x: m.stft(x, 2.0, nperseg=4, noverlap=1), [[(9,)]]),
    spectral("istft", lambda m, z: m.istft(z), [[(3, 4)]], ("complex64",)),
    spectral("csd", lambda m, x, y: (m.csd(x, y, nperseg=4), m.welch(x, nperseg=5)),
             [[(9,), (9,)]]),
    Op("ndimage.map_coordinates", lambda x, at: ndimage.map_coordinates(x, at, 1, "mirror"),
       lambda x, at: scipy.ndimage.map_coordinates(x, at, order=1, mode="mirror"),
       [[(3, 4), (2, 5)]], ("float32", "int32"), [normal, between(-4, 8)], order=1),
    row("interpolate.RegularGridInterpolator", interpolate, scipy.interpolate, on_grid,
        [[(3, 2), (4, 2)]], sample=[normal, between(-3, 3)]),
    row("cluster.vq", vq, scipy.cluster.vq, lambda m, *xs: m.vq(*xs),
        [[(5, 2), (3, 2)], [(4,), (2,)]]),
    row("spatial.Rotation", transform, scipy.spatial.transform, rotated,
        [[(3,), (3,)]], tolerance=5),
]  # fmt: skip
