"""Special functions."""

from xlafront._src.library.numpy.softmax import logsumexp as logsumexp
from xlafront._src.library.numpy.transcendental import i0 as i0
from xlafront._src.library.scipy.bessel import (
    i0e as i0e,
    i1 as i1,
    i1e as i1e,
    iv as iv,
    jn as jn,
    kn as kn,
    yn as yn,
)
from xlafront._src.library.scipy.error_functions import (
    dawsn as dawsn,
    erf as erf,
    erfc as erfc,
    erfcx as erfcx,
    erfinv as erfinv,
    fresnel as fresnel,
    owens_t as owens_t,
    wofz as wofz,
)
from xlafront._src.library.scipy.exponentials import (
    boxcox as boxcox,
    boxcox1p as boxcox1p,
    cosm1 as cosm1,
    entr as entr,
    expit as expit,
    kl_div as kl_div,
    log_softmax as log_softmax,
    logit as logit,
    rel_entr as rel_entr,
    softmax as softmax,
    xlog1py as xlog1py,
    xlogy as xlogy,
)
from xlafront._src.library.scipy.gamma_functions import (
    bernoulli as bernoulli,
    beta as beta,
    betaln as betaln,
    comb as comb,
    digamma as digamma,
    factorial as factorial,
    gamma as gamma,
    gammaln as gammaln,
    gammasgn as gammasgn,
    loggamma as loggamma,
    multigammaln as multigammaln,
    poch as poch,
    polygamma as polygamma,
    zeta as zeta,
)
from xlafront._src.library.scipy.harmonics import sph_harm_y as sph_harm_y
from xlafront._src.library.scipy.hypergeometric import hyp1f1 as hyp1f1, hyp2f1 as hyp2f1
from xlafront._src.library.scipy.incomplete import (
    betainc as betainc,
    betaincinv as betaincinv,
    gammainc as gammainc,
    gammaincc as gammaincc,
    gammainccinv as gammainccinv,
    gammaincinv as gammaincinv,
)
from xlafront._src.library.scipy.integrals import (
    exp1 as exp1,
    expi as expi,
    expn as expn,
    sici as sici,
    spence as spence,
)
from xlafront._src.library.scipy.normal import (
    erfcinv as erfcinv,
    log_ndtr as log_ndtr,
    ndtr as ndtr,
    ndtri as ndtri,
    ndtri_exp as ndtri_exp,
)
from xlafront._src.values.exports import guard_exports as _guard_exports

_guard_exports(globals(), never_methods=("expi", "poch", "xlog1py", "xlogy", "zeta"))
