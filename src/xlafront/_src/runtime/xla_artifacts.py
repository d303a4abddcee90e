"""StableHLO as a portable artifact: storing it, looking into it, and making it part of a module."""

import io
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from xlafront._src.runtime import xla

MlirModule = Any
Loader = Callable[[Any], MlirModule]  # Makes a module in a given context.

_COMMON_VERSION = "1.17.0"  # The newest that jaxlib 0.10.2 reads.
_HEADER = re.compile(rb"ML\xefR.{1,9}?StableHLO_v(\d+)\.(\d+)\.(\d+)", re.DOTALL)


def _ir() -> Any:
    return xla._dialects()[0]


def _stablehlo() -> Any:
    return xla._dialects()[2][0]


def serialize(module: MlirModule) -> bytes:
    """In a form that every supported jaxlib reads, or if it needs more, that of four weeks ago."""
    write, ages = (
        xla.native.mlir.serialize_portable_artifact,
        _stablehlo().StablehloCompatibilityRequirement,
    )
    recent = _stablehlo().get_version_from_compatibility_requirement(ages.WEEK_4)
    try:
        return write(module, _stablehlo().get_smaller_version(_COMMON_VERSION, recent), True)
    except xla.XlaRuntimeError:
        return write(module, recent, True)


def deserialize(data: bytes, context: Any = None) -> MlirModule:
    header = _HEADER.match(data)
    if header is None:
        raise ValueError("The exported program is damaged: it does not hold StableHLO.")
    context = context or xla.new_context()
    try:
        return xla.native.mlir.deserialize_portable_artifact(data, context)
    except xla.XlaRuntimeError:
        written, own = tuple(map(int, header.groups())), _stablehlo().get_current_version()
        if written > tuple(map(int, own.split("."))):
            raise ValueError(
                f"The exported program is StableHLO {'.'.join(map(str, written))}, which is newer "
                f"than the {own} that jaxlib {xla.jaxlib_version} reads. Upgrade jaxlib."
            ) from None
        raise ValueError("The exported program is damaged: its StableHLO cannot be read.") from None


def _operations(module: MlirModule, name: str) -> list[Any]:
    found, advance = [], _ir().WalkResult.ADVANCE

    def visit(op: Any) -> Any:
        if op.name == name:
            found.append(op)
        return advance

    module.operation.walk(visit)
    return found


def refined(module: MlirModule) -> MlirModule:
    """A module whose main function has static shapes, with all the others worked out."""
    if not xla.REFINES_MANUAL_REGIONS and _operations(module, "sdy.manual_computation"):
        raise NotImplementedError(
            "Calling an export that has a shard_map, with symbolic sizes or several platforms, "
            "needs jaxlib 0.11 or later."
        )
    module.operation.write_bytecode(stream := io.BytesIO())
    try:
        data = xla.native.mlir.refine_polymorphic_shapes(stream.getvalue(), True, True, True)
    except xla.XlaRuntimeError as error:
        problem = str(error).partition("\n")[0].split("error: ", 1)[-1]
        raise ValueError(f"The exported program refuses these shapes. {problem:.2000}") from None
    return xla.parse_module(data, module.context)


def _symbols(module: MlirModule) -> Iterator[tuple[str, Any]]:
    for op in list(module.body.operations):
        if "sym_name" in op.attributes:
            yield op.attributes["sym_name"].value, op


def _main(module: MlirModule) -> Any:
    found = dict(_symbols(module)).get("main")
    if found is None or "function_type" not in found.attributes:
        raise ValueError("The exported program is damaged: it has no main function.")
    return found


def signature(module: MlirModule) -> tuple[list[str], list[str]]:
    """The types of the inputs and of the results of the main function."""
    kind = _main(module).attributes["function_type"].value
    return list(map(str, kind.inputs)), list(map(str, kind.results))


def note(module: MlirModule, name: str) -> str | None:
    """A string attribute of the module."""
    attributes = module.operation.attributes
    return str(attributes[name].value) if name in attributes else None


def custom_calls(module: MlirModule) -> dict[str, int | None]:
    """The target of each custom call, and the line of the text at which it is first called."""
    found: dict[str, int | None] = {}
    for op in _operations(module, "stablehlo.custom_call"):
        is_line = str(op.location).startswith('loc("-":')
        target = op.attributes["call_target_name"].value
        found.setdefault(target, op.location.start_line if is_line else None)
    return found


def mark_constants(module: MlirModule, count: int) -> None:
    """Say of the first inputs of the main function that they are captured arrays."""
    ir, main = _ir(), _main(module)
    with module.context:
        total = len(signature(module)[0])
        known = main.attributes["arg_attrs"] if "arg_attrs" in main.attributes else [()] * total
        marks = [{item.name: item.attr for item in mark} for mark in known]
        for mark in marks[:count]:
            mark["jax.const"] = ir.BoolAttr.get(True)
        main.attributes["arg_attrs"] = ir.ArrayAttr.get(list(map(ir.DictAttr.get, marks)))


def fill_constants(module: MlirModule, arrays: Sequence[np.ndarray]) -> None:
    """Give values to the first operations of the main function, which are constants."""
    with module.context, _ir().Location.unknown():
        for op, array in zip(_main(module).regions[0].blocks[0].operations, arrays, strict=False):
            bits = np.ascontiguousarray(array).view(f"u{array.itemsize}")
            element = op.results[0].type.element_type
            op.attributes["value"] = _ir().DenseElementsAttr.get(bits, type=element)


def link(module: MlirModule, imports: Mapping[str, Loader]) -> None:
    """Define each function that `module` only declares, as the main function of another module."""
    table = _ir().SymbolTable
    for symbol, declaration in _symbols(module) if imports else ():
        if symbol not in imports or len(declaration.regions[0].blocks):
            continue
        other = imports[symbol](module.context)
        declaration.erase()
        table.set_visibility(_main(other), "private")
        for name, op in _symbols(other):
            renamed = symbol if name == "main" else f"{symbol}_{name}"
            table.replace_all_symbol_uses(name, renamed, other.operation)
            table.set_symbol_name(op, renamed)
        for op in list(other.body.operations):
            module.body.append(op)
