"""A program is a list of statements over a growing list of scalars, which starts as [x, w, 0.7]."""

import dataclasses
import itertools
import random

DERIVATIVES = ["grad", "value_and_grad", "jvp", "linearize", "vjp", "jacfwd"]
OTHERS = ["jit", "checkpoint", "vmap", "vmap"]
CONTAINERS = ["scan", "scan", "while", "fori", "cond", "switch", "jit", "checkpoint", "jvp", "vjp"]
LEAVES = ["op"] * 4 + ["effect"] * 4 + ["feed", "count", "write", "read"]


@dataclasses.dataclass
class Statement:
    """It reads the scalars `uses`. A container's blocks see its two inputs after the outer scalars
    (a custom rule's see only those and one outer value), and it yields two new scalars.
    """

    kind: str
    tag: int
    uses: list
    blocks: list = dataclasses.field(default_factory=list)
    options: dict = dataclasses.field(default_factory=dict)

    def contains(self, kind):
        inner = (s for block in self.blocks for s in block.statements)
        return self.kind == kind or any(s.contains(kind) for s in inner)


@dataclasses.dataclass
class Block:
    statements: list
    results: list


def _block(rng, tags, size, depth, in_rule):
    pick = lambda: rng.randrange(size) if rng.random() < 0.4 else max(0, size - rng.randint(1, 3))
    statements = []
    for _ in range(rng.randint(1, 4)):
        kind = rng.choice(CONTAINERS if depth and rng.random() < 0.4 else LEAVES)
        if in_rule and kind in ("write", "read"):  # A rule sees refs as constants.
            kind = "count"
        s = Statement(kind, next(tags), [pick(), pick(), pick()])
        if kind in ("effect", "feed"):
            s.uses = s.uses[: rng.randint(0, 2)]
        elif kind in ("jvp", "vjp"):
            s.blocks = [_block(rng, tags, 3, depth - 1, True)]
        elif kind in CONTAINERS:
            count, inputs = {"cond": 2, "switch": 3}.get(kind, 1), 2 + (kind in ("scan", "fori"))
            s.blocks = [_block(rng, tags, size + inputs, depth - 1, in_rule) for _ in range(count)]
            s.options = {
                "length": rng.choice([0, 1, 2, 3, 3]),
                "reverse": rng.random() < 0.3,
                "unroll": rng.choice([1, 1, 2]),
                "checkpoints": rng.choice([None, None, None, 1, 2]),
                "max_steps": 3 if s.contains("feed") or rng.random() < 0.2 else None,
                "loud_test": rng.random() < 0.5,
                "policy": rng.choice([None, None, "everything", "sines"]),
            }
        statements.append(s)
        size += 2 if s.blocks else kind in ("op", "feed", "read")
    return Block(statements, [pick(), pick(), pick()])


def generate(seed):
    """A program, the transformations to apply (innermost first), and its two inputs."""
    rng = random.Random(seed)
    program = _block(rng, itertools.count(), 3, rng.choice([1, 2, 2, 3]), False)
    while not any(s.blocks for s in program.statements):
        program = _block(rng, itertools.count(), 3, 2, False)
    stack = rng.sample(DERIVATIVES, rng.choice([0, 1, 1, 1, 1, 2]))
    stack += rng.sample(OTHERS, rng.randint(0, 3))
    rng.shuffle(stack)
    return program, stack, (rng.uniform(-2, 2), rng.uniform(-2, 2))
