"""From a traced function to an artifact."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from xlafront._src.api.derivatives.autodiff import vjp
from xlafront._src.backend.lower import Code
from xlafront._src.backend.metadata import located_module, source_at
from xlafront._src.backend.portable import Places, write_portable
from xlafront._src.backend.request import Request
from xlafront._src.base.config import ever_used, local, override
from xlafront._src.base.lists import cut
from xlafront._src.base.source import describe
from xlafront._src.core.stage import Closure, stage
from xlafront._src.export.artifact import Artifact, as_stored, from_stored, stored_type
from xlafront._src.export.safety import DisabledSafetyCheck, is_stable
from xlafront._src.optimize.key_halves import move_keys_by_halves
from xlafront._src.runtime import xla_artifacts
from xlafront._src.transforms.dce import prune
from xlafront._src.transforms.discharge import discharge, has_state, ref_use
from xlafront._src.values.convert import as_array
from xlafront._src.values.types import tangent_type

CONVENTION = 10  # JAX's number for how a module's main function is called.


def _without_state(closure: Closure, name: str) -> Closure:
    """Refs that the function makes itself are fine."""
    jaxpr, consts = closure
    if any(aval.kind == "r" for aval in (*jaxpr.in_avals, *jaxpr.out_avals)):
        outer = {var for var in (*jaxpr.invars, *jaxpr.outvars) if var.aval.kind == "r"}
        uses = [eqn for eqn in jaxpr.eqns if not outer.isdisjoint((*eqn.invars, *eqn.outvars))]
        raise NotImplementedError(
            f"{name} cannot be exported: it uses a Ref from outside, or returns one"
            f"{f', at {describe(uses[0].source)}' if uses else ''}. An exported function has no "
            "state. Pass the contents in, and return the new ones."
        )
    return Closure(discharge(jaxpr, ref_use(jaxpr)), consts) if has_state(jaxpr) else closure


def _at_the_boundary(closure: Closure) -> Closure:
    avals = closure.in_avals
    if all(aval.kind != "k" for aval in (*avals, *closure.out_avals)):
        return closure
    stored = lambda *xs: list(map(as_stored, closure(*map(from_stored, xs, avals))))
    return stage(stored, list(map(stored_type, avals)))


def _check_custom_calls(
    calls: dict[str, int | None], code: Code, name: str, disabled: Sequence[DisabledSafetyCheck]
) -> None:
    for target, line in calls.items():
        if not is_stable(target) and DisabledSafetyCheck.custom_call(target) not in disabled:
            where = f", at {describe(source_at(code, line))}" if line else ""
            raise ValueError(
                f"Cannot serialize code with custom calls whose targets have no compatibility "
                f"guarantees: {name} calls {target}{where}. If whoever runs it provides that, "
                f"pass disabled_checks=[DisabledSafetyCheck.custom_call({target!r})]."
            )


def write_artifact(
    closure: Closure,
    request: Request,
    places: Places,
    platforms: tuple[str, ...],
    disabled: tuple[DisabledSafetyCheck, ...],
    names: Callable[[], Sequence[str]],
) -> Artifact:
    """`request` and `places` count the function's arguments, and not what it captured."""
    name = request.name
    plain = _at_the_boundary(prune(_without_state(closure, name)))
    if places.mesh.size > 1:
        plain = Closure(move_keys_by_halves(plain.jaxpr), plain.consts)
    portable = write_portable(plain, request, places, platforms, names)
    code = portable.code
    if code.callbacks is not None:
        raise NotImplementedError(
            f"{name} cannot be exported: it calls back into Python at "
            f"{describe(portable.host_call)}, as callbacks, prints, checks and progress bars do."
        )
    module = portable.module
    calls = xla_artifacts.custom_calls(module) if code.operations["stablehlo.custom_call"] else {}
    calls = dict.fromkeys(code.kernels) | calls
    _check_custom_calls(calls, code, name, disabled)
    if ever_used.xla_metadata:
        located_module(portable)
    xla_artifacts.link(module, code.imports)
    make_vjp = functools.partial(_write_vjp, closure, name, places, platforms, disabled)
    return Artifact(
        name=name,
        module=xla_artifacts.serialize(module),
        in_avals=tuple(closure.in_avals),
        out_avals=tuple(closure.out_avals),
        in_shardings=tuple(places.inputs),
        out_shardings=tuple(places.outputs),
        device_count=places.mesh.size or 1,
        platforms=platforms,
        disabled=disabled,
        kept=tuple(range(len(closure.in_avals))),
        kernels=frozenset(calls),
        needs_refining=len(platforms) > 1 or any(aval.is_symbolic for aval in closure.in_avals),
        convention=CONVENTION,
        make_vjp=_under_options(make_vjp),
    )


def _under_options(make: Callable[[], Artifact]) -> Callable[[], Artifact]:
    """A derivative is traced later, but with the dtypes and the mesh of the function."""
    options = {name: getattr(local.settings, name) for name in ("enable_x64", "mesh")}

    @functools.cache
    def later() -> Artifact:
        with override(**options):
            return make()

    return later


def _write_vjp(
    closure: Closure,
    name: str,
    places: Places,
    platforms: tuple[str, ...],
    disabled: tuple[DisabledSafetyCheck, ...],
) -> Artifact:
    def pull(*args: Any) -> list[Any]:
        primals, cts = cut(args, len(closure.in_avals))
        return list(map(as_array, vjp(closure, *primals)[1](list(cts))))

    avals = [*closure.in_avals, *map(tangent_type, closure.out_avals)]
    places = Places(places.mesh, [*places.inputs, *places.outputs], places.inputs)
    names = lambda: [f"args[{i}]" for i in range(len(avals))]
    return write_artifact(
        stage(pull, avals), Request(f"{name}_vjp"), places, platforms, disabled, names
    )
