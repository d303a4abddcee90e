"""Each module has a list `ROWS`; `models` holds what they share."""
