"""Controlling and inspecting what reverse mode saves."""

from xlafront._src.api.derivatives.checkpoint import (
    checkpoint as checkpoint,
    checkpoint_name as checkpoint_name,
)
from xlafront._src.api.derivatives.policies import Recompute as Recompute, Saveable as Saveable
from xlafront._src.base.naming import publish as _publish
from xlafront._src.debug.residuals import (
    print_checkpoint_plan as print_checkpoint_plan,
    print_saved_residuals as print_saved_residuals,
)
from xlafront._src.transforms.replay import Offloadable as Offloadable

remat = checkpoint

_publish(globals())
