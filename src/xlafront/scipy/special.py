"""Special functions."""

from xlafront._src.library.numpy.softmax import logsumexp as logsumexp
from xlafront._src.library.numpy.transcendental import i0 as i0
from xlafront._src.library.scipy.exponentials import (
    boxcox as boxcox,
    boxcox1p as boxcox1p,
    entr as entr,
    expi as expi,
    expit as expit,
    i0e as i0e,
    i1 as i1,
    i1e as i1e,
    kl_div as kl_div,
    log_softmax as log_softmax,
    logit as logit,
    rel_entr as rel_entr,
    softmax as softmax,
    xlog1py as xlog1py,
    xlogy as xlogy,
)
from xlafront._src.library.scipy.gamma_functions import (
    beta as beta,
    betainc as betainc,
    betaln as betaln,
    comb as comb,
    digamma as digamma,
    factorial as factorial,
    gamma as gamma,
    gammainc as gammainc,
    gammaincc as gammaincc,
    gammaln as gammaln,
    gammasgn as gammasgn,
    loggamma as loggamma,
    multigammaln as multigammaln,
    poch as poch,
    polygamma as polygamma,
    zeta as zeta,
)
from xlafront._src.library.scipy.normal import (
    erf as erf,
    erfc as erfc,
    erfcx as erfcx,
    erfinv as erfinv,
    log_ndtr as log_ndtr,
    ndtr as ndtr,
    ndtri as ndtri,
)
from xlafront._src.values.exports import guard_exports as _guard_exports

_guard_exports(globals(), never_methods=("expi", "poch", "xlog1py", "xlogy", "zeta"))
