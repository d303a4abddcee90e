"""The meaning of a program: plain Python on floats."""

import math

OFFSETS, WEIGHTS = (0.0, 0.83, -1.37), (1.0, -0.5, 0.25)  # Of the lanes of each vmap.
DIRECTION = (1.0, 0.5)


def combine(xnp, tag, a, b):
    if tag % 3 == 0:
        return xnp.sin(a) + 0.5 * b
    return xnp.tanh(a * b + 0.3) if tag % 3 == 1 else xnp.cos(a - 0.2) * xnp.sin(b)


def bucket(xnp, value, count):
    """An integer below `count` that a small change in `value` leaves alone."""
    return xnp.floor(value * 2.3 + 0.377) % count


def host_value(tag, values):
    return 0.1 * (tag % 7) + sum(0.2 * bucket(math, value, 4) for value in values)


class Run:
    """Attributes:
    events: (place, tag, values) per effect. Places sort in the order of a lockstep execution.
    decisions: every discrete choice, to tell when finite differences straddle one.
    """

    def __init__(self, program, x, w):
        self.events, self.decisions, self.total, self.count = [], [], 0.0, 0
        a, b, _ = self.block(program, [x, w, 0.7], ())
        self.value = a + 0.5 * b + 0.25 * self.total + 0.125 * self.count

    def decide(self, value, count):
        self.decisions.append(int(bucket(math, value, count)))
        return self.decisions[-1]

    def block(self, block, scalars, place):
        scalars = list(scalars)
        for position, s in enumerate(block.statements):
            scalars += self.statement(s, scalars, (*place, position))
        return [scalars[i] for i in block.results]

    def statement(self, s, scalars, place):
        values = [scalars[i] for i in s.uses]
        if s.kind in ("effect", "feed"):
            self.events.append((place, s.tag, tuple(values)))
            if s.kind == "effect":
                return []
            self.decisions.append(host_value(s.tag, values))
            return self.decisions[-1:]
        a, b, c = values
        inner = lambda *inputs, step=0, block=0: self.block(
            s.blocks[block], [*scalars, *inputs], (*place, step)
        )
        match s.kind:
            case "op":
                return [combine(math, s.tag, a, b)]
            case "count":
                self.count += 1
                return []
            case "write":
                self.total = 0.5 * self.total + a
                return []
            case "read":
                return [self.total]
            case "jit" | "checkpoint":
                return inner(a, b)[:2]
            case "jvp" | "vjp":
                return self.block(s.blocks[0], [a, b, self.decide(c, 3)], (*place, 0))[:2]
            case "cond" | "switch":
                chosen = self.decide(c, len(s.blocks))
                return inner(a, b, step=chosen, block=chosen)[:2]
            case "scan":
                rows, total = range(s.options["length"]), 0.0
                for step, row in enumerate(reversed(rows) if s.options["reverse"] else rows):
                    a, b, y = inner(a, b, c * (row + 1), step=step)
                    total += y * (row + 1)
                return [a, b + 0.1 * total]
            case "fori":
                for step in range(self.decide(c, 4)):
                    a, b, _ = inner(a, b, float(step), step=step)
                return [a, b]
        trips = self.decide(c, 4)
        for step in range(trips + 1):
            if s.options["loud_test"]:
                self.events.append(((*place, 2 * step), s.tag, (a,)))
            if step < trips:
                a, b, _ = inner(a, b, step=2 * step + 1)
        return [a, b]


def surely_unbatched(program):
    """The tags of the effects whose operands and enclosing predicates cannot depend on `x`."""
    batched_tags, all_tags, refs = set(), set(), {"total": False}

    def block(b, scalars, masked):
        scalars = list(scalars)
        for s in b.statements:
            scalars += statement(s, scalars, masked)
        return [scalars[i] or masked for i in b.results]

    def statement(s, scalars, masked):
        uses = [scalars[i] for i in s.uses]
        all_tags.add(s.tag)
        if s.kind in ("effect", "feed"):
            batched_tags.update([s.tag] * (masked or any(uses)))
            return [masked or any(uses)] * (s.kind == "feed")
        a, b, c = uses
        if s.kind == "write":
            refs["total"] |= a or masked
        if not s.blocks:
            return {"op": [a or b or masked], "read": [refs["total"] or masked]}.get(s.kind, [])
        if s.kind in ("jvp", "vjp"):
            block(s.blocks[0], uses, masked)
            return [True, True]
        masked = masked or (c and s.kind in ("cond", "switch", "while", "fori"))
        for _ in range(4 if s.kind in ("scan", "while", "fori") else 1):
            inputs = [a, b, c][: 2 + (s.kind in ("scan", "fori"))]
            outs = [block(inner, scalars + inputs, masked) for inner in s.blocks]
            a, b = (any([was, *(out[i] for out in outs)]) for i, was in enumerate((a, b)))
        batched_tags.update([s.tag] * (masked or a))
        return [a, b or outs[0][2]]

    block(program, [True, False, False], False)
    return all_tags - batched_tags
