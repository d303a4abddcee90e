"""Placing arrays on devices, and communicating along named axes."""
