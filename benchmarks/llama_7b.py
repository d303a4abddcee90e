"""Compile the step of `examples/llama.py` at 7 billion parameters, on xlafront and on JAX.

It is compiled for eight H100s, needs none, and runs nothing. The exit status is 1 if a target is
missed.
"""

import argparse
import importlib
import json
import math
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from collectives import collective_bytes

ROOT = Path(__file__).resolve().parent.parent
SIZES = {"vocabulary": 32_000, "width": 4096, "hidden": 14_336, "heads": 32, "key_heads": 8}
MESH = {"data": 4, "model": 2}
BATCH, LENGTH = 8, 4096
FORMS = ("scanned", "unrolled")
# The most that each figure may be, as a multiple of JAX's.
TARGETS = {"memory, GB": 1.05, "collectives, GB": 1.05, "trace and lower, s": 1 / 5}


def measure_here(frontend: str, form: str, layers: int, compiles: bool, gpu: str) -> dict[str, Any]:
    """The figures of one frontend. Times are the CPU seconds of a first call in this process."""
    jax = importlib.import_module(frontend)
    topologies = importlib.import_module(f"{frontend}.experimental.topologies")
    for name in ("lax", "nn", "numpy"):  # Ours load on first use, and JAX's with JAX.
        importlib.import_module(f"{frontend}.{name}")
    sys.modules.update({"xlafront": jax, "xlafront.numpy": jax.numpy})
    llama = importlib.import_module("llama")
    jax.jit(lambda x: x).lower(0.0)  # This loads MLIR and the plugins, off the clock.
    devices = topologies.get_topology_desc("", "cuda", target_config=gpu, topology="1x1x8").devices
    mesh = jax.make_mesh(tuple(MESH.values()), tuple(MESH), devices=devices)
    config = llama.Config(**SIZES, layers=layers, dtype="bfloat16", scan=form == "scanned")

    def on_mesh(x: Any) -> Any:
        sharding = jax.NamedSharding(mesh, jax.typeof(x).sharding.spec)
        return jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=sharding)

    with jax.set_mesh(mesh):
        state = jax.tree.map(on_mesh, jax.eval_shape(lambda: llama.init(config, 0)))
        by_rows = jax.NamedSharding(mesh, llama.TOKENS)
        tokens = jax.ShapeDtypeStruct((BATCH, LENGTH + 1), "int32", sharding=by_rows)
        start = time.process_time()
        lowered = llama.step.lower(config, state, tokens)
        lowered.compiler_ir()  # We attach source lines only now, and JAX while it lowers.
        figures = {"trace and lower, s": time.process_time() - start}
    if compiles:
        start = time.process_time()
        compiled = lowered.compile()
        figures["compile, s"] = time.process_time() - start
        plan, hlo = compiled.memory_analysis(), compiled.as_text()
        results = plan.output_size_in_bytes - plan.alias_size_in_bytes
        kinds = collective_bytes(hlo)
        figures |= {
            "parameters, billions": sum(math.prod(x.shape) for x in jax.tree.leaves(state.params))
            / 1e9,
            "memory, GB": (plan.argument_size_in_bytes + results + plan.temp_size_in_bytes) / 1e9,
            "  scratch": plan.temp_size_in_bytes / 1e9,
            "collectives, GB": kinds.total() / 1e9,
            **{f"  {kind}": size / 1e9 for kind, size in sorted(kinds.items())},
        }
    return figures


def measure(
    frontend: str, form: str, options: argparse.Namespace, compiles: bool
) -> dict[str, Any]:
    from xlafront._src.values.topologies import _H100

    python = options.jax if frontend == "jax" else sys.executable
    request = json.dumps([frontend, form, options.layers, compiles, _H100])
    env = os.environ | {
        "PYTHONPATH": os.pathsep.join(str(ROOT / folder) for folder in ("examples", "src")),
        "JAX_PLATFORMS": "cpu",
        "XLAFRONT_CACHE_DIR": "",
    }
    command = [python, __file__, "--measure", request]
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"The {form} step failed on {frontend}:\n{done.stderr[-4000:]}")
    return json.loads(done.stdout.splitlines()[-1])


def compare(form: str, options: argparse.Namespace) -> bool:
    """Print a table, and return whether every target was met."""
    ours: dict[str, float] = {}
    theirs: dict[str, float] = {}
    for number in range(options.rounds):
        for frontend, best in (("xlafront", ours), ("jax", theirs)):
            compiles = number == 0 and not options.lower_only
            for name, figure in measure(frontend, form, options, compiles).items():
                best[name] = min(figure, best.get(name, figure))
    print(f"\n{form:24}{'xlafront':>10}{'JAX':>10}{'ratio':>8}")
    is_met = True
    for name in ours | theirs:
        mine, peer = ours.get(name, 0), theirs.get(name, 0)
        ratio = mine / peer if peer else math.inf
        is_missed = ratio > TARGETS.get(name, math.inf)
        is_met &= not is_missed
        note = f"  misses {TARGETS[name]}" if is_missed else ""
        print(f"{name:24}{mine:10.3f}{peer:10.3f}{ratio:8.3f}{note}", flush=True)
    return is_met


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jax", help="the Python of an environment with JAX and its CUDA plugin")
    parser.add_argument("--forms", nargs="+", choices=FORMS, default=FORMS)
    parser.add_argument("--layers", type=int, default=32)
    parser.add_argument("--rounds", type=int, default=3, help="of tracing; the best one counts")
    parser.add_argument("--lower-only", action="store_true", help="do not compile")
    parser.add_argument("--measure", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        print(json.dumps(measure_here(*json.loads(options.measure))))
    elif not options.jax:
        parser.error("--jax is required")
    elif not all([compare(form, options) for form in options.forms]):
        raise SystemExit(1)


if __name__ == "__main__":
    main()
