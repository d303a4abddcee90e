"""Rewrites of whole programs, just before they are lowered for the CPU."""
