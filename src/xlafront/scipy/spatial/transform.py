"""Rotations in three dimensions."""

from xlafront._src.library.scipy.rotations import Rotation as Rotation, Slerp as Slerp
from xlafront._src.values.exports import guard_exports as _guard_exports

_guard_exports(globals())
