"""Special functions."""

from xlafront._src.base.strictness import guard_exports as _guard_exports
from xlafront._src.numpy.softmax import logsumexp
from xlafront._src.numpy.transcendental import i0
from xlafront._src.scipy.exponentials import (
    boxcox,
    boxcox1p,
    entr,
    expi,
    expit,
    i0e,
    i1,
    i1e,
    kl_div,
    log_softmax,
    logit,
    rel_entr,
    softmax,
    xlog1py,
    xlogy,
)
from xlafront._src.scipy.gamma_functions import (
    beta,
    betainc,
    betaln,
    comb,
    digamma,
    factorial,
    gamma,
    gammainc,
    gammaincc,
    gammaln,
    gammasgn,
    loggamma,
    multigammaln,
    poch,
    polygamma,
    zeta,
)
from xlafront._src.scipy.normal import erf, erfc, erfcx, erfinv, log_ndtr, ndtr, ndtri

_guard_exports(globals())
