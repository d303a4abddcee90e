"""Reductions, products and statistics."""

from xlafront._src.numpy.calculus import diff, ediff1d, gradient, interp, trapezoid, unwrap
from xlafront._src.numpy.convolution import convolve, correlate
from xlafront._src.numpy.einsum import einsum, einsum_path
from xlafront._src.numpy.histograms import histogram, histogram2d, histogram_bin_edges, histogramdd
from xlafront._src.numpy.nan_reductions import (
    nancumprod,
    nancumsum,
    nanmax,
    nanmean,
    nanmin,
    nanprod,
    nanstd,
    nansum,
    nanvar,
)
from xlafront._src.numpy.polynomials import (
    polyadd,
    polyder,
    polydiv,
    polyint,
    polymul,
    polysub,
    polyval,
    vander,
)
from xlafront._src.numpy.products import (
    cross,
    dot,
    inner,
    kron,
    matmul,
    matvec,
    outer,
    tensordot,
    trace,
    vdot,
    vecdot,
    vecmat,
)
from xlafront._src.numpy.quantiles import (
    median,
    nanmedian,
    nanpercentile,
    nanquantile,
    percentile,
    quantile,
)
from xlafront._src.numpy.reductions import (
    all,
    amax,
    amin,
    any,
    count_nonzero,
    cumprod,
    cumsum,
    cumulative_prod,
    cumulative_sum,
    max,
    mean,
    min,
    prod,
    ptp,
    std,
    sum,
    var,
)
from xlafront._src.numpy.statistics import average, corrcoef, cov
from xlafront._src.numpy.tapers import bartlett, blackman, hamming, hanning, kaiser
from xlafront._src.numpy.vectorize import apply_along_axis, apply_over_axes, vectorize
