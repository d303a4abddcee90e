"""Jaxprs as text, in JAX's notation."""

import enum
import string
from collections.abc import Sequence
from typing import Any

import numpy as np

from xlafront._src.values.array import Literal

_WIDTH = 88
_KEYWORDS = ("in", "let")


def _letters(number: int) -> str:
    quotient, digit = divmod(number, 26)
    return (_letters(quotient) if quotient else "") + string.ascii_lowercase[digit]


class Printer:
    def __init__(self) -> None:
        self.names: dict[Any, str] = {}
        self.count = 0

    def use(self, atom: Any) -> str:
        if isinstance(atom, Literal):
            return f"{atom.val!s}:{atom.aval.str_short(True)}"
        return self.names.get(atom, "<undefined>")

    def define(self, variables: Sequence[Any], used: set[Any] | None = None) -> str:
        for var in variables:
            if used is not None and var not in used:
                self.names[var] = "_"
                continue
            while (name := _letters(self.count)) in _KEYWORDS:
                self.count += 1
            self.names[var] = name
            self.count += 1
        return " ".join(f"{self.names[var]}:{var.aval.str_short(True)}" for var in variables)

    def param(self, value: Any, indent: str) -> str:
        if hasattr(value, "eqns"):
            return self.jaxpr(value, indent)
        if type(value) is tuple and value and hasattr(value[0], "eqns"):
            inner = indent + "  "
            return "(" + "".join(f"\n{inner}{self.jaxpr(x, inner)}" for x in value) + f"\n{indent})"
        if isinstance(value, (np.dtype, enum.Enum)):
            return value.name
        return getattr(value, "__name__", None) or str(value)

    def equation(self, eqn: Any, used: set[Any], indent: str) -> str:
        results = self.define(eqn.outvars, used)
        head = indent + (f"{results} = " if results else "") + eqn.primitive.name
        operands = "".join(f" {self.use(atom)}" for atom in eqn.invars)
        inner = indent + "  "
        params = [f"{name}={self.param(eqn.params[name], inner)}" for name in sorted(eqn.params)]
        line = head + (f"[{' '.join(params)}]" if params else "") + operands
        if not params or (len(line) <= _WIDTH and "\n" not in line):
            return line
        return f"{head}[" + "".join(f"\n{inner}{x}" for x in params) + f"\n{indent}]{operands}"

    def jaxpr(self, jaxpr: Any, indent: str) -> str:
        used = {*jaxpr.outvars, *(atom for eqn in jaxpr.eqns for atom in eqn.invars)}
        head = f"{{ lambda {self.define(jaxpr.constvars)}; {self.define(jaxpr.invars)}. let"
        body = [self.equation(eqn, used, indent + "    ") for eqn in jaxpr.eqns]
        results = ", ".join(map(self.use, jaxpr.outvars))
        if len(jaxpr.outvars) == 1:
            results += ","
        return "\n".join([head, *body, f"{indent}  in ({results}) }}"])


def format_jaxpr(jaxpr: Any) -> str:
    return Printer().jaxpr(jaxpr, "")
