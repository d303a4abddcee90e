"""Workloads for the libraries of `requirements-large.txt`."""
