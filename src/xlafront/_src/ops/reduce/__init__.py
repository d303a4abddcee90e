"""Folds over axes and over sliding windows."""
