"""A pytest plugin for other projects' suites: it samples the tests and logs each outcome.

Tests run in the order of a seeded hash of their names, so every prefix is a random sample.
"""

import hashlib
import json

SEED = "0"


def pytest_addoption(parser):
    parser.addoption("--sample", type=int, help="run only this many tests")
    parser.addoption("--outcomes", required=True, help="the file that gets one line per test")


def pytest_collection_modifyitems(config, items):
    items.sort(key=lambda item: hashlib.sha256((SEED + item.nodeid).encode()).digest())
    items[:] = items[: config.getoption("sample")]


def pytest_configure(config):
    config.pluginmanager.register(Log(config.getoption("outcomes")))


class Log:
    def __init__(self, path):
        self.path = path
        open(path, "w").close()

    def pytest_runtest_logreport(self, report):
        if report.when == "call" or not report.passed:
            entry = {"test": report.nodeid, "outcome": report.outcome, "why": report.longreprtext}
            with open(self.path, "a") as file:
                print(json.dumps(entry), file=file)
