"""A pytest plugin for other projects' suites: it chooses the tests and logs each outcome.

Tests run in the order of a hash of their names, so every prefix is a fair sample.
"""

import hashlib
import json


def pytest_addoption(parser):
    parser.addoption("--sample", type=int, help="run only this many tests")
    parser.addoption("--failed-in", help="run only the tests that failed in these outcomes")
    parser.addoption("--outcomes", required=True, help="the file that gets one line per test")


def read_outcomes(path):
    with open(path) as file:
        return {entry["test"]: entry["outcome"] for entry in map(json.loads, file)}


def pytest_collection_modifyitems(config, items):
    items.sort(key=lambda item: hashlib.sha256(item.nodeid.encode()).digest())
    items[:] = items[: config.getoption("sample")]
    if path := config.getoption("failed_in"):
        failed = {test for test, outcome in read_outcomes(path).items() if outcome == "failed"}
        items[:] = [item for item in items if {item.nodeid, item.nodeid.split("::")[0]} & failed]


def pytest_configure(config):
    config.pluginmanager.register(Log(config.getoption("outcomes")))


class Log:
    def __init__(self, path):
        self.path, self.failed = path, set()
        open(path, "w").close()

    def pytest_collectreport(self, report):
        if report.failed:
            self.write(report)

    def pytest_runtest_logreport(self, report):
        if report.when == "call" or not report.passed:
            self.write(report)

    def write(self, report):
        if report.nodeid in self.failed:  # A test is reported as passed after a subtest failed.
            return
        if report.failed:
            self.failed.add(report.nodeid)
        entry = {"test": report.nodeid, "outcome": report.outcome, "why": report.longreprtext}
        with open(self.path, "a") as file:
            print(json.dumps(entry), file=file)
