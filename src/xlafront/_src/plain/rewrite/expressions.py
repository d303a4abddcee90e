"""Rewrites expressions into calls of the runtime, shown here as `rt`.

    x           rt.load(x)
    a + b       rt.binary("add", a, b)
    f(x)        rt.callee(f)(x)
    a[i]        rt.item(a, i), or as a target rt.Items(a, "a")[i]
    a and b     rt.both(a, lambda: b)

A call still happens in the user's frame, where a debugger and `locals()` expect it.
"""

import ast
import copy
from collections.abc import Callable
from typing import Any

from xlafront._src.plain.rewrite import syntax
from xlafront._src.plain.rewrite.syntax import PREFIX, call, name, thunk

# By their names in the `operator` module.
OPERATORS: dict[type, str] = {
    **{ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.MatMult: "matmul", ast.Mod: "mod"},
    **{ast.Div: "truediv", ast.FloorDiv: "floordiv", ast.Pow: "pow", ast.BitXor: "xor"},
    **{ast.LShift: "lshift", ast.RShift: "rshift", ast.BitOr: "or", ast.BitAnd: "and"},
    **{ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge"},
    **{ast.Is: "is", ast.IsNot: "is not", ast.In: "in", ast.NotIn: "not in"},
    **{ast.USub: "neg", ast.UAdd: "pos", ast.Invert: "invert"},
}
_EMIT, _ITEM = f"{PREFIX}emit", f"{PREFIX}item"


class Expressions(ast.NodeTransformer):
    """For the code of one function, whose first parameter is `first`."""

    def __init__(self, first: str | None) -> None:
        self.first = first

    def visit(self, node: Any) -> Any:
        return ast.copy_location(super().visit(node), node)

    def test(self, node: ast.expr) -> ast.expr:
        """For an expression of which only the truth matters."""
        if isinstance(node, ast.BoolOp):
            return ast.copy_location(self._short_circuit(node, self.test), node)
        return ast.copy_location(call("truth", self.visit(node)), node)

    def known_test(self, node: ast.expr, where: str) -> ast.expr:
        """For a test that Python itself has to decide."""
        return ast.copy_location(call("decided", self.test(node), where), node)

    def iterable(self, node: ast.expr) -> ast.expr:
        """For what a loop runs over. There, `zip` and the like give something with a length."""
        if isinstance(node, ast.Call) and not any(isinstance(x, ast.Starred) for x in node.args):
            function = node.func.attr if isinstance(node.func, ast.Attribute) else node.func
            if getattr(function, "id", function) in _COUNTED:
                keywords = [self.visit(x) for x in node.keywords]
                callee = call("counted", self.visit(node.func))
                args = [self.iterable(x) for x in node.args]
                return ast.copy_location(ast.Call(callee, args, keywords), node)
        return self.visit(node)  # type: ignore[no-any-return]

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return call("load", node) if isinstance(node.ctx, ast.Load) else node

    def _quietly(self, node: ast.expr) -> ast.expr:
        is_name = isinstance(node, ast.Name)
        return ast.copy_location(call("resolved", node), node) if is_name else self.visit(node)

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        label = ast.unparse(node.value)
        owner = self._quietly(node.value) if syntax.described(node) else self.visit(node.value)
        if isinstance(node.ctx, ast.Load):
            return call("attribute", owner, node.attr)
        return ast.Attribute(call("Attributes", owner, label), node.attr, node.ctx)

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        label = ast.unparse(node.value)
        owner, index = self.visit(node.value), self.visit(node.slice)
        if isinstance(node.ctx, ast.Load):
            return call("item", owner, index)
        return ast.Subscript(call("Items", owner, label), index, node.ctx)

    def visit_Slice(self, node: ast.Slice) -> ast.expr:
        parts = node.lower, node.upper, node.step
        return call("slice", *[part and self.visit(part) for part in parts])

    def visit_List(self, node: ast.List) -> ast.expr:
        self.generic_visit(node)
        return call("new", node) if isinstance(node.ctx, ast.Load) else node

    def visit_Dict(self, node: ast.Dict | ast.Set) -> ast.expr:
        self.generic_visit(node)
        return call("new", node)

    visit_Set = visit_Dict

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        left, right = self.visit(node.left), self.visit(node.right)
        return call("binary", OPERATORS[type(node.op)], left, right)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        if isinstance(node.op, ast.Not):
            return call("negation", self.test(node.operand))
        if isinstance(node.operand, ast.Constant):
            return node
        return call("unary", OPERATORS[type(node.op)], self.visit(node.operand))

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        if len(node.ops) > 1 and syntax.is_tied_to_its_frame(*node.comparators[1:]):
            self.generic_visit(node)
            return node
        left, right, *others = [self.visit(x) for x in (node.left, *node.comparators)]
        first, *more = [OPERATORS[type(op)] for op in node.ops]
        links = [x for op, y in zip(more, others, strict=True) for x in (op, thunk(y))]
        return call("compare", left, first, right, *links)

    def _short_circuit(self, node: ast.BoolOp, convert: Callable[[ast.expr], ast.expr]) -> ast.expr:
        is_tied = syntax.is_tied_to_its_frame(*node.values[1:])
        *firsts, result = values = [convert(x) for x in node.values]
        if is_tied:
            return ast.BoolOp(node.op, values)
        for x in reversed(firsts):
            result = call("both" if isinstance(node.op, ast.And) else "either", x, thunk(result))
        return result

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        return self._short_circuit(node, self.visit)

    def visit_IfExp(self, node: ast.IfExp) -> ast.expr:
        if syntax.is_tied_to_its_frame(node.body, node.orelse):
            test = self.known_test(node.test, "an expression with := or yield")
            return ast.IfExp(test, self.visit(node.body), self.visit(node.orelse))
        if all(isinstance(getattr(x, "value", None), str) for x in (node.body, node.orelse)):
            return call("one_of", self.test(node.test), node.body, node.orelse)
        sides = [thunk(self.visit(x)) for x in (node.body, node.orelse)]
        return call("choose", self.test(node.test), *sides)

    def visit_Call(self, node: ast.Call) -> ast.expr:
        match node:
            case ast.Call(ast.Name("super"), [], []) if self.first:
                return ast.Call(node.func, [name("__class__"), name(self.first)], [])
        function, keywords = self.visit(node.func), [self.visit(x) for x in node.keywords]
        match node.args:
            case [ast.GeneratorExp() as first, *others] if _can_push(first):
                both = thunk(self.visit(copy.deepcopy(first))), self._pushing(first)
                args = [call("Generated", *both), *map(self.visit, others)]
                return ast.Call(call("consumer", function), args, keywords)
        args = [(self._quietly if syntax.described(node) else self.visit)(x) for x in node.args]
        return ast.Call(call("callee", function), args, keywords)

    def visit_JoinedStr(self, node: ast.JoinedStr) -> ast.expr:
        return call("joined", *map(self.visit, node.values))

    def visit_FormattedValue(self, node: ast.FormattedValue) -> ast.expr:
        spec = self.visit(node.format_spec) if node.format_spec else ""
        conversion = chr(node.conversion) if node.conversion > 0 else None
        return call("field", self.visit(node.value), conversion, spec)

    def defaults(self, args: ast.arguments) -> None:
        args.defaults = [self.visit(x) for x in args.defaults]
        args.kw_defaults = [x and self.visit(x) for x in args.kw_defaults]

    def visit_Lambda(self, node: ast.Lambda) -> ast.expr:
        self.defaults(node.args)
        node.body = self.visit(node.body)
        return call("defined", node)

    def _pushing(self, node: ast.ListComp | ast.GeneratorExp) -> ast.expr:
        """A comprehension as loops, which hand each element to a function."""
        body: ast.expr = ast.Call(name(_EMIT), [self.visit(node.elt)], [])
        for clause in reversed(node.generators):
            for test in reversed(clause.ifs):
                body = call("branch", self.test(test), thunk(body), None)
            if isinstance(clause.target, ast.Name):
                step = thunk(body, clause.target.id)
            else:  # Only a comprehension can unpack inside an expression.
                once = ast.Tuple([name(_ITEM)], ast.Load())
                unpack = ast.comprehension(self.visit(clause.target), once, [], 0)
                step = thunk(call("next", ast.GeneratorExp(body, [unpack])), _ITEM)
            body = call("clause", self.iterable(clause.iter), step)
        return thunk(body, _EMIT)

    def _generator(self, element: ast.expr, clauses: list[ast.comprehension]) -> ast.GeneratorExp:
        for clause in clauses:
            clause.target = self.visit(clause.target)
            clause.iter = call("iterate", self.iterable(clause.iter))
            clause.ifs = [self.known_test(x, "the size of a comprehension") for x in clause.ifs]
        return ast.GeneratorExp(self.visit(element), clauses)

    def visit_GeneratorExp(self, node: ast.GeneratorExp) -> ast.expr:
        return call("new", self._generator(node.elt, node.generators))

    def visit_ListComp(self, node: ast.ListComp) -> ast.expr:
        if _can_push(node):
            return call("collect", self._pushing(node))
        return call("new", call("list", self._generator(node.elt, node.generators)))

    def visit_SetComp(self, node: ast.SetComp) -> ast.expr:
        return call("new", call("set", self._generator(node.elt, node.generators)))

    def visit_DictComp(self, node: ast.DictComp) -> ast.expr:
        pair = ast.copy_location(ast.Tuple([node.key, node.value], ast.Load()), node)
        return call("new", call("dict", self._generator(pair, node.generators)))


_COUNTED = frozenset(["enumerate", "zip", "reversed", "count", "product", "ndindex", "ndenumerate"])


def _can_push(node: ast.ListComp | ast.GeneratorExp) -> bool:
    """A lambda would tell the difference: it sees the last value of the loop's variable."""
    return not syntax.is_tied_to_its_frame(node) and not syntax.has([node], ast.Lambda)
