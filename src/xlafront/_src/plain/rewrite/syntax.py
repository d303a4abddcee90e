"""Building blocks of the rewritten code, and questions about the original."""

import ast
from collections.abc import Iterable, Iterator, Sequence

RUNTIME = "__xf__"  # The free variable through which rewritten code reaches `runtime`.
PREFIX = "_xf_"  # Of every other name that the rewriting adds.

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
LOOPS = (ast.For, ast.While)


def name(identifier: str) -> ast.Name:
    return ast.Name(identifier, ast.Load())


def helper(function: str) -> ast.expr:
    return ast.Attribute(name(RUNTIME), function, ast.Load())


def call(function: str, *args: ast.expr | str | None) -> ast.Call:
    """A call of one of the runtime's functions."""
    nodes = [x if isinstance(x, ast.expr) else ast.Constant(x) for x in args]
    return ast.Call(helper(function), nodes, [])


def parameters(*names: str, rest: str | None = None) -> ast.arguments:
    starred = ast.arg(rest) if rest else None
    return ast.arguments([], [ast.arg(x) for x in names], starred, [], [], None, [])


def thunk(body: ast.expr, *names: str) -> ast.Lambda:
    """A lambda. Its unused last parameter tells it from those of the user."""
    return ast.Lambda(parameters(*names, rest=PREFIX), body)


def function(identifier: str, args: ast.arguments, body: list[ast.stmt]) -> ast.FunctionDef:
    (node,) = ast.parse(f"def {identifier}(): pass").body  # Its fields depend on the version.
    assert isinstance(node, ast.FunctionDef)
    node.args, node.body = args, body
    del node.lineno, node.end_lineno, node.col_offset, node.end_col_offset
    return node


def assign(identifier: str, value: ast.expr) -> ast.Assign:
    return ast.Assign([ast.Name(identifier, ast.Store())], value)


def cells_of(names: Iterable[str]) -> ast.Lambda:
    """A function whose closure has the cells of these variables."""
    return thunk(ast.Tuple([name(x) for x in names], ast.Load()))


def in_scope(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """These nodes and all below them, without the bodies of functions and classes."""
    for node in nodes:
        yield node
        if not isinstance(node, (*FUNCTIONS, ast.ClassDef)):
            yield from in_scope(ast.iter_child_nodes(node))


def has(nodes: Iterable[ast.AST], *kinds: type) -> bool:
    return any(isinstance(node, kinds) for node in in_scope(nodes))


def is_tied_to_its_frame(*nodes: ast.AST) -> bool:
    """Whether an expression would mean something else inside a lambda."""
    return has(nodes, ast.NamedExpr, ast.Yield, ast.YieldFrom, ast.Await)


def jumps(statements: Sequence[ast.AST], in_loop: bool = False) -> bool:
    """Whether control can leave these statements by `return`, `break` or `continue`."""
    for node in statements:
        if isinstance(node, ast.Return):
            return True
        if isinstance(node, (ast.Break, ast.Continue)) and not in_loop:
            return True
        if isinstance(node, LOOPS):
            if jumps(node.body, True) or jumps(node.orelse, in_loop):
                return True
        elif not isinstance(node, (*FUNCTIONS, ast.ClassDef, ast.expr)) and jumps(
            list(ast.iter_child_nodes(node)), in_loop
        ):
            return True
    return False


def bound_names(statements: Sequence[ast.AST]) -> list[str]:
    """The variables that the statements assign."""
    nodes = list(in_scope(statements))
    targets = [node.target for node in nodes if isinstance(node, ast.comprehension)]
    private = set(map(id, in_scope(targets)))
    found = []
    for node in nodes:
        match node:
            case ast.Name(ctx=ast.Store() | ast.Del()) if id(node) not in private:
                found.append(node.id)
            case ast.alias():
                found.append(node.asname or node.name.partition(".")[0])
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                found.append(node.name)
            case ast.ExceptHandler() | ast.MatchAs() | ast.MatchStar() if node.name:
                found.append(node.name)
            case ast.MatchMapping() if node.rest:
                found.append(node.rest)
    return list(dict.fromkeys(found))


def described(node: ast.AST) -> ast.expr | None:
    """The `x` of `x.shape`, `len(x)` and the like, whose contents they do not read."""
    match node:
        case ast.Attribute(attr="shape" | "ndim" | "size" | "dtype", ctx=ast.Load()):
            return node.value
        case ast.Call(func=ast.Name("len"), args=[ast.Name() as argument]):
            return argument
    return None


def read_names(nodes: Sequence[ast.AST]) -> list[str]:
    """The variables whose values are read in these nodes."""
    below = list(in_scope(nodes))
    unread = {id(described(node)) for node in below}
    names = [x for x in below if isinstance(x, ast.Name) and id(x) not in unread]
    updated = [x.target for x in below if isinstance(x, ast.AugAssign)]
    return sorted({x.id for x in names if isinstance(x.ctx, ast.Load) or x in updated})
