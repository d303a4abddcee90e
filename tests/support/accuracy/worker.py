"""Evaluating cases in a process of their own, since a series may never end at a huge argument."""

import concurrent.futures
import multiprocessing
import signal

from support.accuracy.cases import CASES
from support.accuracy.sweep import evaluate, load

MOST_SECONDS = 20  # Of the processor, for one function at all its points.


def _evaluate(frontend, name, args, compiled):
    xf = load(frontend)
    signal.setitimer(signal.ITIMER_PROF, MOST_SECONDS)  # Its signal ends the process.
    try:
        return evaluate(xf, CASES[name], args, compiled)
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


class Worker:
    def __init__(self, frontend):
        self.frontend, self.pool = frontend, None

    def evaluate(self, case, args, compiled):
        """The results, or None if the process ran out of time or died."""
        context = multiprocessing.get_context("spawn")
        self.pool = self.pool or concurrent.futures.ProcessPoolExecutor(1, context)
        try:
            return self.pool.submit(_evaluate, self.frontend, case.name, args, compiled).result()
        except concurrent.futures.BrokenExecutor:
            self.pool = None
            return None
