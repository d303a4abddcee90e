"""Tools for looking inside programs."""
