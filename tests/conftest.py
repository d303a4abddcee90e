import gc
import os

# Before xlafront loads: tests never touch the user's cache, and child processes inherit all this.
os.environ["XLAFRONT_CACHE_DIR"] = ""
os.environ["XLAFRONT_ENABLE_CHECKS"] = "1"
os.environ["XLAFRONT_TRACEBACK_FILTERING"] = "off"
# On a machine with a GPU too, tests run on the CPU unless told otherwise, as by `make gpu`.
os.environ["JAX_PLATFORMS"] = os.environ.get("JAX_PLATFORMS") or "cpu"
os.environ["PYTHONPATH"] = os.pathsep.join(
    [os.path.join(os.path.dirname(os.path.dirname(__file__)), "src")]
    + ([os.environ["PYTHONPATH"]] if os.environ.get("PYTHONPATH") else [])
)

import xlafront

xlafront.config.update("jax_num_cpu_devices", 8)  # Programs use one unless they are sharded.

pytest_plugins = ["support.fixtures"]


def pytest_collection_finish():
    """Thousands of collected tests would otherwise be walked by every full collection."""
    gc.collect()
    gc.freeze()
    gc.set_threshold(20_000, 20, 20)
