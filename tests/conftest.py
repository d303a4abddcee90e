import os

# Before xlafront loads: tests never touch the user's cache, and child processes inherit all this.
os.environ["XLAFRONT_CACHE_DIR"] = ""
os.environ["XLAFRONT_ENABLE_CHECKS"] = "1"
os.environ["XLAFRONT_TRACEBACK_FILTERING"] = "off"
os.environ["PYTHONPATH"] = os.pathsep.join(
    [os.path.join(os.path.dirname(os.path.dirname(__file__)), "src")]
    + ([os.environ["PYTHONPATH"]] if os.environ.get("PYTHONPATH") else [])
)

import xlafront

xlafront.config.update("jax_num_cpu_devices", 8)  # Programs use one unless they are sharded.
