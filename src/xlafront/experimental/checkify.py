"""Runtime checks whose failure is a value."""

from xlafront._src.base.naming import publish as _publish
from xlafront._src.extend.checkify.checks import (
    check as check,
    check_error as check_error,
    debug_check as debug_check,
)
from xlafront._src.extend.checkify.errors import (
    Error as Error,
    ErrorCategory as ErrorCategory,
    JaxRuntimeError as JaxRuntimeError,
    all_checks as all_checks,
    automatic_checks as automatic_checks,
    div_checks as div_checks,
    float_checks as float_checks,
    index_checks as index_checks,
    init_error as init_error,
    nan_checks as nan_checks,
    user_checks as user_checks,
)
from xlafront._src.extend.checkify.transform import checkify as checkify

_publish(globals())
