"""Fitting the residuals of reverse mode into a budget."""
