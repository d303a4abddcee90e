"""Random programs under random transformations, against plain Python and finite differences.

`generate` makes a program, `reference` runs it as plain Python, `traced` runs it on xlafront, and
`compare` checks one against the other. `python -m random_programs` runs many.
"""
