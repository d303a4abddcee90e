import numpy as np
import pytest
import scipy.signal
from support.checks import assert_close
from support.optable import normal
from support.sweeps import sweep

import xlafront as xf
from xlafront.scipy import signal

sample = lambda *shape, dtype="float32": normal(np.random.default_rng(shape), shape, dtype)
FRAMINGS = [
    {"nperseg": 8},
    {"nperseg": 7, "noverlap": 5, "nfft": 9, "window": "hamming"},
    {"nperseg": 20, "noverlap": 19, "nfft": 32, "window": ("kaiser", 3)},
    {"nperseg": 4, "noverlap": 0, "window": np.float32([1, 2, 3, 1])},
    {"nperseg": 1},
]
LAYOUTS = [((37,), -1, "float32"), ((2, 37, 3), 1, "complex64"), ((37, 2), -2, "int32")]


@sweep(
    6,
    framing=FRAMINGS,
    layout=LAYOUTS,
    boundary=[None, "zeros", "even", "odd", "constant"],
    padded=[False, True],
)
def test_stft(framing, layout, boundary, padded):
    shape, axis, dtype = layout
    options = framing | {"axis": axis, "boundary": boundary, "padded": padded, "fs": 3.0}
    options |= {"return_onesided": dtype != "complex64", "detrend": padded and "linear"}
    x = sample(*shape, dtype=dtype)
    assert_close(signal.stft(x, **options), scipy.signal.stft(x + 0.0, **options))


@pytest.mark.filterwarnings("ignore:.*NOLA")
@sweep(
    4,
    framing=FRAMINGS[:4],
    onesided=[False, True],
    boundary=[False, True],
    axes=[(-1, -2), (0, 2), (1, 0)],
)
def test_istft(framing, onesided, boundary, axes):
    z = scipy.signal.stft(sample(2, 37), return_onesided=onesided, **framing)[2]
    z = np.moveaxis(z, (-1, -2), axes)
    options = framing | {"input_onesided": onesided, "boundary": boundary, "fs": 2.0}
    options |= {"time_axis": axes[0], "freq_axis": axes[1]}
    assert_close(signal.istft(z, **options), scipy.signal.istft(z, **options))


@sweep(
    6, framing=FRAMINGS, layout=LAYOUTS, scaling=["density", "spectrum"], average=["mean", "median"]
)
def test_welch_and_csd(framing, layout, scaling, average):
    shape, axis, dtype = layout
    options = framing | {"axis": axis, "scaling": scaling, "average": average, "fs": 3.0}
    options["return_onesided"] = dtype != "complex64"
    x = sample(*shape, dtype=dtype)
    y = np.take(np.flip(x), range(30), axis)
    assert_close(signal.welch(x, **options), scipy.signal.welch(x + 0.0, **options), scale=5)
    assert_close(
        signal.csd(x, y, **options), scipy.signal.csd(x + 0.0, y + 0.0, **options), scale=5
    )


def test_a_traced_window_rate_and_trend():
    x, window = sample(32), np.float32([1, 2, 3, 2])

    def spectra(module, x, fs, window, offset):
        z = module.stft(x, fs, window, 4, detrend=lambda part: part - offset)[2]
        return z, module.istft(z, fs, window), module.welch(x, fs, window)

    got = xf.jit(spectra, static_argnums=0)(signal, x, 2.0, window, 0.5)
    assert_close(got, spectra(scipy.signal, x, 2.0, window, 0.5))


def test_what_cannot_be_honoured_warns():
    with pytest.warns(UserWarning, match="longer than the signal"):
        assert signal.welch(sample(10))[1].shape == (6,)
    with pytest.warns(UserWarning, match="two-sided"):
        assert signal.welch(sample(10, dtype="complex64"), nperseg=4)[1].shape == (4,)
    with pytest.warns(UserWarning, match="NOLA"):
        xf.eval_shape(lambda z: signal.istft(z, noverlap=0), sample(3, 4))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: signal.stft(x, nperseg=4, noverlap=4), "noverlap"),
        (lambda x: signal.stft(x, nperseg=4, nfft=3), "nfft"),
        (lambda x: signal.stft(x, nperseg=0), "nperseg"),
        (lambda x: signal.stft(x, boundary="wrap"), "boundary"),
        (lambda x: signal.welch(x, window=np.ones(3), nperseg=4), "window must be"),
        (lambda x: signal.welch(x, window=np.ones(30)), "window has"),
        (lambda x: signal.welch(x, nperseg=4, detrend="cubic"), "type"),
        (lambda x: signal.detrend(x, bp=[11]), "breakpoints"),
        (signal.istft, "two axes"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call(sample(10))
