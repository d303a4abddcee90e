"""Controlling and inspecting what reverse mode saves."""

from xlafront._src.api.checkpoint import checkpoint, checkpoint as remat, checkpoint_name
from xlafront._src.api.residuals import print_checkpoint_plan, print_saved_residuals
