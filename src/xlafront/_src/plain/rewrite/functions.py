"""From a function to its source, and from the rewritten source back to a function."""

import __future__

import ast
import copy
import dis
import functools
import linecache
import re
import sys
from collections.abc import Iterator
from types import CellType, CodeType, FunctionType
from typing import Any

from xlafront._src.plain.rewrite import syntax
from xlafront._src.plain.rewrite.expressions import Expressions
from xlafront._src.plain.rewrite.statements import rewrite_function
from xlafront._src.plain.rewrite.syntax import PREFIX, RUNTIME

Definition = ast.FunctionDef | ast.Lambda
_TOP = f"{PREFIX}top"
_POSTPONED = __future__.annotations.compiler_flag
_NAMED = frozenset([*dis.hasname, *dis.haslocal, *dis.hasfree, *dis.hasconst])


@functools.lru_cache(16)
def _definitions(text: str) -> list[Definition]:
    try:
        return [node for node in ast.walk(ast.parse(text)) if isinstance(node, Definition)]
    except SyntaxError:  # The file has been edited since.
        return []


def _text_of(filename: str) -> str:
    if filename == "<string>" and sys.argv[0] == "-c":
        return sys.orig_argv[-len(sys.argv)]
    linecache.checkcache(filename)
    return "".join(linecache.getlines(filename))


def _candidates(code: CodeType, text: str) -> Iterator[Definition]:
    for node in _definitions(text):
        first = [*getattr(node, "decorator_list", []), node][0].lineno
        if first == code.co_firstlineno and getattr(node, "name", "<lambda>") == code.co_name:
            yield _bare(copy.deepcopy(node), code)


def _bare(node: Definition, code: CodeType) -> Definition:
    """Without what ran when it was defined, and with the private names of its class spelled out."""
    node.args.defaults, node.args.kw_defaults = [], [None] * len(node.args.kwonlyargs)
    for argument in syntax.in_scope([node.args]):
        if isinstance(argument, ast.arg):
            argument.annotation = None
    if isinstance(node, ast.FunctionDef):
        vars(node).update(name=_TOP, decorator_list=[], returns=None, type_params=[])
    classes = re.findall(r"([^.<>]+)\.(?!<)", code.co_qualname)
    if classes and (owner := classes[-1].lstrip("_")):
        for part in ast.walk(node):
            for field in {"id", "attr", "arg"} & vars(part).keys():
                if re.fullmatch(r"__\w+(?<!__)", vars(part)[field] or ""):
                    vars(part)[field] = f"_{owner}{vars(part)[field]}"
    return node


def _compiled(node: Definition, like: CodeType) -> CodeType:
    """Compile it inside a function that has its free variables."""
    inner = node if isinstance(node, ast.stmt) else ast.copy_location(ast.Expr(node), node)
    outer = syntax.function(PREFIX, syntax.parameters(RUNTIME, *like.co_freevars), [inner])
    module = ast.fix_missing_locations(ast.Module([ast.copy_location(outer, node)], []))
    code = compile(module, like.co_filename, "exec", like.co_flags & _POSTPONED, dont_inherit=True)
    for _ in range(2):
        (code,) = [x for x in code.co_consts if isinstance(x, CodeType)]
    return code


def _fingerprint(code: CodeType) -> list[object]:
    """The names, constants and operators, which do not depend on what was compiled around it."""
    found: list[object] = []
    for instruction in dis.get_instructions(code):
        value = instruction.argval
        if isinstance(value, CodeType):
            found.append(_fingerprint(value))
        elif instruction.opcode in _NAMED and "<locals>" not in repr(value):
            found.append(value if isinstance(value, frozenset) else repr(value))
        elif instruction.opname.endswith("_OP"):
            found.append(instruction.argrepr)
    return found


def _was_rewritten_by_pytest(code: CodeType) -> bool:
    inner = [x for x in code.co_consts if isinstance(x, CodeType)]
    return "@pytest_ar" in code.co_names or any(map(_was_rewritten_by_pytest, inner))


def _renamed(code: CodeType, name: str, qualname: str) -> CodeType:
    """Tracebacks and profiles show a block under the name of the function that it is part of."""
    if not code.co_name.startswith(PREFIX) and PREFIX not in code.co_varnames:
        name, qualname = code.co_name, f"{qualname}.<locals>.{code.co_name}"
    consts = [_renamed(x, name, qualname) if isinstance(x, CodeType) else x for x in code.co_consts]
    return code.replace(co_name=name, co_qualname=qualname, co_consts=tuple(consts))


@functools.lru_cache(4096)
def _rewritten(code: CodeType, filename: str) -> CodeType | None:
    """Equal code objects may come from different files, so the file is part of the key."""
    for node in _candidates(code, _text_of(filename)):
        # The file may have changed since it was imported, and a line may have several lambdas.
        is_same = _fingerprint(_compiled(node, code)) == _fingerprint(code)
        if is_same or _was_rewritten_by_pytest(code):
            if isinstance(node, ast.Lambda):
                node.body = Expressions(None).visit(node.body)
            else:
                rewrite_function(node)
            new = _compiled(node, code).replace(co_name=_TOP)
            return _renamed(new, code.co_name, code.co_qualname)
    return None


def converted(function: FunctionType, runtime: Any) -> FunctionType | None:
    """The rewritten function, on the same globals and cells. None if its source is not found."""
    old = function.__code__
    if RUNTIME in old.co_freevars:
        return function
    linecache.lazycache(old.co_filename, function.__globals__)  # For a module in a zip file.
    code = _rewritten(old, old.co_filename)
    if code is None:
        return None
    cells = dict(zip(old.co_freevars, function.__closure__ or (), strict=True))
    cells[RUNTIME] = CellType(runtime)
    closure = tuple([cells[name] for name in code.co_freevars])
    new = FunctionType(code, function.__globals__, None, function.__defaults__, closure)
    new.__kwdefaults__ = function.__kwdefaults__
    return new
