"""Meshes of the virtual CPU devices that conftest.py asks for."""

import collections
import re

import numpy as np

import xlafront as xf


def mesh_of(**sizes):
    return xf.make_mesh(tuple(sizes.values()), tuple(sizes), devices=xf.devices("cpu"))


def sharded(x, mesh, *spec):
    return xf.device_put(x, xf.NamedSharding(mesh, xf.P(*spec)))


def quick_jit(f):
    options = {"xla_backend_optimization_level": 0, "xla_cpu_parallel_codegen_split_count": 1}
    return xf.jit(f, compiler_options=options)


def sample(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def collectives_in(text):
    """How often each collective occurs in StableHLO or in optimized HLO."""
    names = "all.reduce|all.gather|reduce.scatter|all.to.all|collective.permute"
    found = re.findall(rf'(?: |stablehlo\.)({names})(?:-start)?"?\(', text)
    return collections.Counter(name.replace("-", "_") for name in found)
