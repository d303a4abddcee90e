"""Building MLIR through jaxlib's Python bindings, for the rules of libraries that do that."""

from collections.abc import Callable, Sequence
from typing import Any

from xlafront._src.base.modules import load_submodule
from xlafront._src.runtime import xla

LIBRARIES = "ir", "chlo", "func", "stablehlo"
CONVERSIONS = {
    name: getattr(xla.native.mlir, name)
    for name in (
        *("deserialize_portable_artifact", "serialize_portable_artifact"),
        *("hlo_to_stablehlo", "refine_polymorphic_shapes"),
    )
}


def library(name: str) -> Any:
    """MLIR's `ir` or `passmanager`, or a dialect."""
    folder = "" if name in ("ir", "passmanager") else ".dialects"
    return load_submodule(f"jaxlib.mlir{folder}", name)


def function_module(
    inputs: Sequence[str], results: Sequence[str], fill: Callable[..., Sequence[Any]]
) -> Any:
    """A module whose main function has these types, and returns `fill(*arguments)`."""
    ir, func = library("ir"), library("func")
    with xla.new_context() as context, ir.Location.unknown():
        context.load_all_available_dialects()
        module = ir.Module.create()
        with ir.InsertionPoint(module.body):
            main = func.FuncOp(
                "main", ([*map(ir.Type.parse, inputs)], [*map(ir.Type.parse, results)])
            )
        main.attributes["sym_visibility"] = ir.StringAttr.get("public")
        with ir.InsertionPoint(block := main.add_entry_block()):
            returned = func.ReturnOp(list(fill(*block.arguments)))
        if list(main.type.results) != [value.type for value in returned.operands]:
            found = [str(value.type) for value in returned.operands]
            raise TypeError(f"A lowering rule returned {found}, where {list(results)} is due.")
        module.operation.verify()
    return module
