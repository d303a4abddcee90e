"""Control flow and custom derivatives."""

from xlafront._src.api.implicit import custom_linear_solve, custom_root
from xlafront._src.control.cond import cond, platform_dependent, switch
from xlafront._src.control.custom_jvp import stop_gradient
from xlafront._src.control.loops import associative_scan, fori_loop, map
from xlafront._src.control.scan import scan
from xlafront._src.control.while_loop import while_loop
