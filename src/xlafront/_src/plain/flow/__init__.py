"""Branches and loops that traced values steer."""
