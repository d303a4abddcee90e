"""Controlling and inspecting what reverse mode saves."""

from xlafront._src.api.checkpoint import (
    checkpoint as checkpoint,
    checkpoint_name as checkpoint_name,
)
from xlafront._src.api.residuals import (
    print_checkpoint_plan as print_checkpoint_plan,
    print_saved_residuals as print_saved_residuals,
)

remat = checkpoint
