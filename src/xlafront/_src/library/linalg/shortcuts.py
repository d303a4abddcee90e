"""Quick ways to a result that have no derivative of their own."""

from collections.abc import Callable
from typing import TypeVar

from xlafront._src.api.derivatives.autodiff import jvp
from xlafront._src.api.derivatives.custom_jvp import custom_jvp

T = TypeVar("T")


def differentiated_as(plain: Callable[..., T], quick: Callable[..., T]) -> Callable[..., T]:
    """`quick`, except under differentiation, where `plain` computes the same result."""
    function = custom_jvp(quick)
    function.defjvp(lambda primals, tangents: jvp(plain, primals, tangents))
    return function
