"""`help()` answers the caller: docstrings name every parameter, and their examples run."""

import doctest
import importlib
import inspect
import pkgutil
import re
import typing

import numpy as np
import pytest

import xlafront as xf
import xlafront.numpy as xnp

DESCRIBED_IN_FULL = [
    *("", ".lax", ".lax.linalg", ".random", ".nn", ".nn.initializers", ".sharding", ".debug"),
    *(".profiler", ".tree", ".tree_util", ".image", ".ops", ".ref", ".custom_derivatives"),
    ".ad_checkpoint",
]
MOST_PARAMETERS_IN_PROSE = 3


def public_modules(package):
    yield package
    for found in pkgutil.iter_modules(getattr(package, "__path__", [])):
        if not found.name.startswith("_"):
            yield from public_modules(importlib.import_module(f"{package.__name__}.{found.name}"))


def own_callables(module):
    values = {name: getattr(module, name) for name in dir(module) if not name.startswith("_")}
    return {
        name: value
        for name, value in values.items()
        if callable(value) and str(getattr(value, "__module__", "")).startswith("xlafront")
    }


def functions(module):
    is_type = lambda x: isinstance(x, (type, typing.NewType))
    return {name: f for name, f in own_callables(module).items() if not is_type(f)}


def listed_arguments(doc):
    section = re.search(r"^Args:\n((?: .*\n?)*)", doc, re.M)
    heads = re.findall(r"^    (\*{0,2}\w[\w,*\s]*):", section[1], re.M) if section else []
    return {name for head in heads for name in re.findall(r"\w+", head)}


def faults(function):
    """A short function may name its parameters in prose. Any other lists them, and its result."""
    doc, signature = inspect.getdoc(function) or "", inspect.signature(function)
    parameters, listed = set(signature.parameters), listed_arguments(doc)
    if not listed:
        in_code = set(re.findall(r"\w+", " ".join(re.findall(r"`([^`]*)`", doc))))
        yield from (f"does not mention {name}" for name in parameters - in_code)
        if len(parameters) > MOST_PARAMETERS_IN_PROSE:
            yield "has no Args"
        return
    yield from (f"does not list {name}" for name in parameters - listed)
    yield from (f"lists {name}, which it does not take" for name in listed - parameters)
    if "\nReturns:\n" not in doc and signature.return_annotation not in (None, "None"):
        yield "has no Returns"


def examples():
    """Each docstring that has an example, under one of its names."""
    found = {}
    for module in public_modules(xf):
        for name, value in own_callables(module).items():
            methods = vars(value).items() if inspect.isclass(value) else ()
            members = {f"{name}.{key}": x for key, x in methods if inspect.isfunction(x)}
            for label, member in {name: value, **members}.items():
                if ">>>" in (member.__doc__ or ""):
                    found.setdefault(inspect.getdoc(member), f"{module.__name__}.{label}")
    return [pytest.param(label, doc, id=label) for doc, label in found.items()]


@pytest.mark.parametrize("module", list(public_modules(xf)), ids=lambda module: module.__name__)
def test_every_function_has_a_docstring(module):
    assert [name for name, f in functions(module).items() if not f.__doc__] == []


@pytest.mark.parametrize("suffix", DESCRIBED_IN_FULL)
def test_functions_describe_their_parameters(suffix):
    found = functions(importlib.import_module(f"xlafront{suffix}"))
    assert found
    assert [f"{name} {fault}" for name, f in found.items() for fault in faults(f)] == []


@pytest.mark.parametrize(("label", "doc"), examples())
def test_example(label, doc, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    test = doctest.DocTestParser().get_doctest(doc, {"xf": xf, "xnp": xnp, "np": np}, label, "", 0)
    report = []
    result = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS).run(
        test, out=report.append
    )
    assert result.attempted and not result.failed, "".join(report)
