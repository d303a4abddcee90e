"""Rewrites statements, so that the runtime can run a block more than once, or not at all.

Each block becomes a function in which all variables are `nonlocal`. It returns None, or a signal
that says how control left it. What follows a statement that may jump is a block too:

    if x < 0:               def a(): return rt.returning(0)
        return 0            def b(): return rt.returning(x)
    return x                return rt.result(rt.then(rt.branch(x < 0, a, None), b))
"""

import ast
import itertools
from collections.abc import Sequence
from typing import NamedTuple

from xlafront._src.plain.rewrite import syntax
from xlafront._src.plain.rewrite.expressions import OPERATORS, Expressions
from xlafront._src.plain.rewrite.syntax import PREFIX, assign, call, name, thunk

Block = list[ast.stmt]
_ITEM, _SIGNAL = f"{PREFIX}item", f"{PREFIX}signal"


class _Context(NamedTuple):
    """Where a statement stands.

    Attributes:
        is_nested: in a block's function, so that `return` has to give a signal.
        left_to_python: what makes Python itself decide the tests here, if anything does.
        is_in_python_loop: `break` and `continue` stay as they are.
        has_cleanup: a `with` or a `try` may still read the variables after a `return`.
    """

    is_nested: bool = False
    left_to_python: str | None = None
    is_in_python_loop: bool = False
    has_cleanup: bool = False


def rewrite_function(node: ast.FunctionDef) -> None:
    """Replace the body of a function."""
    node.body = _Function(node).body()


def _at_first_line(new: ast.stmt, original: ast.stmt) -> ast.stmt:
    new.lineno = new.end_lineno = original.lineno
    new.col_offset = new.end_col_offset = original.col_offset
    return new


def _uses(loop: ast.For | ast.While, function: ast.FunctionDef) -> tuple[tuple[str, ...], ...]:
    """The variables that a loop reads, and those that are read outside it."""
    targets = syntax.bound_names([loop.target]) if isinstance(loop, ast.For) else []
    inside = set(map(id, ast.walk(loop))) - {id(x) for y in loop.orelse for x in ast.walk(y)}
    names = [x for x in ast.walk(function) if isinstance(x, ast.Name) and id(x) not in inside]
    outside = {x.id for x in names if isinstance(x.ctx, ast.Load)}
    return tuple([x for x in syntax.read_names([loop]) if x not in targets]), tuple(sorted(outside))


def _gives_up(before: ast.stmt, statement: ast.stmt) -> bool:
    """Whether it returns None after a loop or a print, as a search does that has failed."""
    match statement, before:
        case ast.Return(None | ast.Constant(None)), ast.For() | ast.While() | ast.Expr(
            ast.Call(ast.Name("print"))
        ):
            return True
    return False


class _Function:
    def __init__(self, node: ast.FunctionDef) -> None:
        self.node, args = node, node.args
        given = [*args.posonlyargs, *args.args, args.vararg, *args.kwonlyargs, args.kwarg]
        self.parameters = [x.arg for x in given if x is not None]
        below = list(syntax.in_scope(node.body))
        self.globals = [x for n in below if isinstance(n, ast.Global) for x in n.names]
        self.shared = [x for n in below if isinstance(n, ast.Nonlocal) for x in n.names]
        others = {*self.parameters, *self.globals, *self.shared}
        self.locals = [x for x in syntax.bound_names(node.body) if x not in others]
        self.own = self.parameters + self.locals
        inner = [n for n in below if isinstance(n, (*syntax.FUNCTIONS, ast.ClassDef))]
        captured = {x.id for n in inner for x in ast.walk(n) if isinstance(x, ast.Name)}
        self.private = [x for x in self.own if x not in captured]
        self.rewrite = Expressions(self.parameters[0] if self.parameters else None)
        self.numbers = itertools.count()
        self.surrenders: set[ast.stmt] = set()
        self.uses = {id(x): _uses(x, node) for x in below if isinstance(x, syntax.LOOPS)}

    def body(self) -> Block:
        node = self.node
        is_generator = syntax.has(node.body, ast.Yield, ast.YieldFrom)
        head = self._declarations(self.shared)
        head += [assign(x, call("Unbound", x)) for x in self.locals]
        cells = syntax.cells_of(self.own), syntax.cells_of(self.shared)
        head.append(ast.Expr(call("enter", *cells)))
        statements = [*node.body]
        if not isinstance(statements[-1], ast.Return):
            statements.append(end := ast.Return(None))
            end.lineno = end.end_lineno = node.end_lineno or node.lineno
            end.col_offset = end.end_col_offset = 0
        context = _Context(left_to_python="a generator" if is_generator else None)
        return [*(_at_first_line(x, node) for x in head), *self._block(statements, context)]

    def _declarations(self, variables: Sequence[str]) -> Block:
        head: Block = [ast.Nonlocal(list(variables))] if variables else []
        if self.globals:
            names = [ast.Constant(x) for x in self.globals]
            head += [
                ast.Global(self.globals),
                ast.Expr(call("enter_globals", thunk(names[0]), *names)),
            ]
        return head

    def _define(self, out: Block, body: Block, *parameters: str) -> ast.Name:
        identifier = f"{PREFIX}{next(self.numbers)}"
        body = self._declarations(self.own + self.shared) + (body or [ast.Pass()])
        out.append(syntax.function(identifier, syntax.parameters(*parameters), body))
        return name(identifier)

    def _nested(self, out: Block, statements: Block, context: _Context) -> ast.expr | None:
        """The block as a function, whose definition is added to `out`."""
        if not statements:
            return None
        return self._define(out, self._block(statements, context._replace(is_nested=True)))

    def _block(self, statements: Block, context: _Context) -> Block:
        result: Block = []
        for before, statement in itertools.pairwise(statements):
            if _gives_up(before, statement):
                self.surrenders.add(statement)
        for position, statement in enumerate(statements):
            out: Block = []
            leaves = syntax.jumps([statement])
            signal = self._statement(out, statement, context)
            if signal is not None and leaves:
                if rest := self._nested(out, statements[position + 1 :], context):
                    signal = call("then", signal, rest)
                out.append(ast.Return(signal if context.is_nested else call("result", signal)))
            elif signal is not None:
                out.append(ast.Expr(signal))
            result += [x if hasattr(x, "lineno") else _at_first_line(x, statement) for x in out]
            if signal is not None and leaves:
                break
        return result

    def _statement(self, out: Block, node: ast.stmt, context: _Context) -> ast.expr | None:
        """Add its code to `out`. For a compound statement, return the call that runs it."""
        compound = (ast.If, ast.For, ast.While, ast.Try, ast.TryStar, ast.With, ast.Match)
        if not isinstance(node, compound):
            out += [ast.copy_location(x, node) for x in self._simple(node, context)]
        elif context.left_to_python:
            out.append(self._for_python(node, context))
        elif isinstance(node, ast.If):
            sides = [self._nested(out, x, context) for x in (node.body, node.orelse)]
            return call("branch", self.rewrite.test(node.test), *sides)
        elif isinstance(node, syntax.LOOPS):
            return self._loop(out, node, context)
        else:
            inner = context._replace(is_nested=True, has_cleanup=True)
            return ast.Call(self._define(out, self._guarded(node, inner)), [], [])
        return None

    def _loop(self, out: Block, node: ast.For | ast.While, context: _Context) -> ast.expr:
        used = ast.Constant(self.uses[id(node)])  # type: ignore[arg-type]
        orelse = self._nested(out, node.orelse, context)
        body = self._block(node.body, context._replace(is_nested=True))
        if isinstance(node, ast.While):
            test = self._define(out, [ast.Return(self.rewrite.test(node.test))])
            return call("while_loop", test, self._define(out, body), orelse, used)
        start = ast.Assign([self.rewrite.visit(node.target)], name(_ITEM))
        step = self._define(out, [start, *body], _ITEM)
        return call("for_loop", self.rewrite.iterable(node.iter), step, orelse, used)

    def _guarded(self, node: ast.stmt, context: _Context) -> Block:
        """A `with`, `match` or `try`, as the whole body of a function."""
        if isinstance(node, ast.With):
            self._managers(node)
            node.body = self._block(node.body, context)
        elif isinstance(node, ast.Match):
            self._cases(node, context)
        elif isinstance(node, ast.Try) and not syntax.jumps(node.finalbody):
            out: Block = []
            body, orelse = (self._nested(out, x, context) for x in (node.body, node.orelse))
            assert body is not None
            attempt = self._handling(node, [assign(_SIGNAL, ast.Call(body, [], []))])
            finish = ast.Return(call("then", name(_SIGNAL), orelse))
            handlers = [self._handler(x, context) for x in node.handlers]
            final = self._block(node.finalbody, context)
            node.body, node.orelse = [attempt], [finish]
            if not handlers:
                node.body, node.orelse = [attempt, finish], []
            node.handlers, node.finalbody = handlers, final
            return [*out, node]
        else:
            return [self._for_python(node, context._replace(left_to_python="this `try`"))]
        return [node]

    def _managers(self, node: ast.With) -> None:
        for item in node.items:
            item.context_expr = call("managed", self.rewrite.visit(item.context_expr))
            item.optional_vars = item.optional_vars and self.rewrite.visit(item.optional_vars)

    def _cases(self, node: ast.Match, context: _Context) -> None:
        node.subject = call("subject", self.rewrite.visit(node.subject))
        for case in node.cases:
            case.guard = case.guard and self.rewrite.known_test(case.guard, "a `match`")
            case.body = self._block(case.body, context)

    def _handling(self, node: ast.Try | ast.TryStar, body: Block) -> ast.With:
        """Tells the runtime which exceptions would be caught, or would run the `finally`."""
        kinds = [x.type or syntax.helper("BaseException") for x in node.handlers]
        kinds += [syntax.helper("BaseException")] * bool(node.finalbody)
        texts = [ast.parse(ast.unparse(x), mode="eval").body for x in kinds]
        copies = [ast.increment_lineno(x, node.lineno - 1) for x in texts]
        manager = call("handling", thunk(ast.Tuple(copies, ast.Load())))
        return ast.With([ast.withitem(manager, None)], body)

    def _handler(self, node: ast.ExceptHandler, context: _Context) -> ast.ExceptHandler:
        node.body = [ast.Expr(call("caught")), *self._block(node.body, context)]
        return node

    def _for_python(self, node: ast.stmt, context: _Context) -> ast.stmt:
        """A compound statement that stays one. Only its parts are rewritten."""
        assert context.left_to_python
        if isinstance(node, (ast.If, ast.While)):
            node.test = self.rewrite.known_test(node.test, context.left_to_python)
        elif isinstance(node, ast.For):
            node.target = self.rewrite.visit(node.target)
            node.iter = call("iterate", self.rewrite.iterable(node.iter))
        elif isinstance(node, ast.With):
            self._managers(node)
        elif isinstance(node, ast.Match):
            self._cases(node, context)
        in_loop = context.is_in_python_loop or isinstance(node, syntax.LOOPS)
        for part in "body", "orelse", "finalbody":
            inner = context._replace(is_in_python_loop=in_loop) if part == "body" else context
            if block := vars(node).get(part):
                vars(node)[part] = self._block(block, inner)
        if isinstance(node, (ast.Try, ast.TryStar)):
            if not syntax.has(node.body, ast.Yield, ast.YieldFrom):
                node.body = [self._handling(node, node.body)]
            node.handlers = [self._handler(x, context) for x in node.handlers]
        return node

    def _simple(self, node: ast.stmt, context: _Context) -> Block:
        visit = self.rewrite.visit
        match node:
            case ast.Return() if context.is_nested:
                dead = syntax.cells_of([] if context.has_cleanup else self.private)
                value = (
                    syntax.helper("NO_RESULT")
                    if node in self.surrenders
                    else node.value and visit(node.value)
                )
                return [ast.Return(call("returning", value, dead))]
            case ast.Break() | ast.Continue() if not context.is_in_python_loop:
                return [ast.Return(syntax.helper(type(node).__name__.upper()))]
            case ast.Global() | ast.Nonlocal() | ast.AnnAssign(value=None):
                return [ast.Pass()]
            case ast.AnnAssign():
                return [ast.Assign([visit(node.target)], visit(node.value))]
            case ast.AugAssign():
                return [self._update(node)]
            case ast.Delete():
                return [x for target in node.targets for x in self._deletion(target)]
            case ast.Assert():
                error = call("assertion", *[visit(node.msg)] if node.msg else [])
                checked = ast.Expr(call("check", self.rewrite.test(node.test), thunk(error)))
                return [ast.If(name("__debug__"), [checked], [])]
            case ast.Raise() if node.exc:
                cause = node.cause and visit(node.cause)
                return [ast.Raise(call("raised", visit(node.exc)), cause)]
            case ast.FunctionDef():
                self.rewrite.defaults(node.args)
                rewrite_function(node)
                node.decorator_list = [call("callee", visit(x)) for x in node.decorator_list]
                node.decorator_list.append(syntax.helper("defined"))
                return [node]
            case ast.Return() | ast.Assign() | ast.Expr():
                return [visit(node)]
        return [node]

    def _update(self, node: ast.AugAssign) -> ast.stmt:
        visit, target, label = self.rewrite.visit, node.target, ast.unparse(node.target)
        operator, value = OPERATORS[type(node.op)], visit(node.value)
        if isinstance(target, ast.Name):
            old = call("load", name(target.id))
            return assign(target.id, call("updated", operator, old, value, label))
        label = ast.unparse(target.value)
        if isinstance(target, ast.Attribute):
            found = call("attribute_target", visit(target.value), target.attr, label)
        else:
            found = call("item_target", visit(target.value), visit(target.slice), label)
        return ast.Expr(ast.Call(found, [ast.Constant(operator), value], []))

    def _deletion(self, target: ast.expr) -> Block:
        if isinstance(target, (ast.Tuple, ast.List)):
            return [x for part in target.elts for x in self._deletion(part)]
        if isinstance(target, ast.Name) and target.id not in self.globals:
            return [assign(target.id, call("deleted", name(target.id), target.id))]
        return [ast.Delete([self.rewrite.visit(target)])]
