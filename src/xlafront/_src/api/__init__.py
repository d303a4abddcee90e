"""The transformations as users call them, over pytrees."""
