"""Export GPT-2, with its weights, for any number of prompts of any length.

The file is for `export.deserialize`, here or in JAX. With `--stablehlo`, the program is also
written for one shape as plain StableHLO, which runtimes such as IREE compile.

Needs: pip install 'xlafront[examples]'
"""

import argparse
import functools
import sys
from pathlib import Path

import gpt2
import numpy as np

import xlafront as xf


def export(config: gpt2.Config, params: gpt2.Params) -> xf.export.Exported:
    """From tokens of shape (batch, length) to the logits after each."""
    context = params["wpe.weight"].shape[0]
    shape = xf.export.symbolic_shape("batch, length", constraints=[f"length <= {context}"])
    logits = xf.jit(xf.vmap(functools.partial(gpt2.logits, config, xf.device_put(params))))
    return xf.export.export(logits)(xf.ShapeDtypeStruct(shape, "int32"))


def for_one_shape(exported: xf.export.Exported, batch: int, length: int) -> bytes:
    """Exporting a call works out every size, so the runtime needs no dynamic operations."""
    tokens = xf.ShapeDtypeStruct((batch, length), "int32")
    return xf.export.export(xf.jit(exported.call))(tokens).mlir_module_serialized


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", type=Path, help="the file to write")
    parser.add_argument("--stablehlo", nargs=2, type=int, metavar=("BATCH", "LENGTH"))
    parser.add_argument("--model", default="distilbert/distilgpt2", help="a hub name or a folder")
    options = parser.parse_args()
    try:
        config, params = gpt2.load(options.model)
    except (OSError, ValueError) as error:
        sys.exit(f"Cannot load {options.model}: {error}")
    exported = export(config, params)
    options.path.write_bytes(exported.serialize())
    if options.stablehlo:
        module = for_one_shape(exported, *options.stablehlo)
        Path(f"{options.path}.mlirbc").write_bytes(module)
    print(f"{exported.in_avals[0]} -> {exported.out_avals[0]}")

    tokens = np.arange(6, dtype="int32").reshape(2, 3)
    loaded = xf.export.deserialize(options.path.read_bytes()).call(tokens)
    direct = gpt2.logits(config, params, tokens[1])
    print(f"the loaded logits differ by at most {abs(loaded[1] - direct).max():.1e}")


if __name__ == "__main__":
    main()
