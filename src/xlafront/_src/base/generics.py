"""Type variables and aliases for the signatures of public functions."""

from typing import Any, Never, ParamSpec, Protocol, TypeVar, overload

PyTree = Any  # Nested containers, of classes that users register: no static type describes them.

P = ParamSpec("P")  # The parameters of a user's function.
Q = ParamSpec("Q")  # The parameters that a method has after `self`.
R = TypeVar("R")  # The result of a user's function.
T = TypeVar("T")  # A pytree that comes back with the structure it had.
Aux = TypeVar("Aux")  # What a function returns beside its result, with `has_aux`.
Y = TypeVar("Y")  # What a step of a scan puts out.

# Only an argument of unknown type fits this. An overload that comes first and takes it keeps
# pyright from assuming that such an argument is an array, where it may be any pytree.
Untyped = Never

_Result = TypeVar("_Result", covariant=True)


class Returning(Protocol[_Result]):
    """`Callable[..., _Result]`, which mypy would call untyped when it cannot choose an overload."""

    def __call__(self, *args: Any, **kwargs: Any) -> _Result: ...


class TakesNumbers(Protocol):
    """A function whose first parameter takes a Python number, as one without annotations does.

    With a single signature here, pyright would give its type to the parameter of a lambda.
    """

    @overload
    def __call__(self, x: int, /, *args: Any, **kwargs: Any) -> Any: ...
    @overload
    def __call__(self, x: float, /, *args: Any, **kwargs: Any) -> Any: ...
