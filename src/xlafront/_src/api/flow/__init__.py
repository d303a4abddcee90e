"""Branches, loops and folds."""
