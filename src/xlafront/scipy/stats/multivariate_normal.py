"""The multivariate normal distribution."""

from xlafront._src.scipy.multivariate_normal import logpdf, pdf
