"""The normal distribution."""

from xlafront._src.scipy.normal import cdf, isf, logcdf, logpdf, logsf, pdf, ppf, sf
