"""`run_workloads.py module results.npz`: save the arrays that each of its workloads returns.

A workload is a public function of a module under `workloads`.
"""

import importlib
import inspect
import sys
import traceback

import jax
import numpy as np

module_name, path = sys.argv[1:]
module = importlib.import_module(module_name)
results, failed = {"implementation": np.array(jax.grad.__module__.partition(".")[0])}, False
for name, workload in inspect.getmembers(module, inspect.isfunction):
    if workload.__module__ == module.__name__ and not name.startswith("_"):
        try:
            for position, leaf in enumerate(jax.tree.leaves(workload())):
                results[f"{name}[{position}]"] = np.asarray(leaf)
        except Exception:
            traceback.print_exc()
            failed = True
np.savez(path, **results)
sys.exit(failed)
