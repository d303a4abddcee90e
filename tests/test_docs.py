"""Every Python block of the manual runs, and prints what the text block after it shows."""

import doctest
import linecache
import re
from pathlib import Path

import pytest

import xlafront as xf

ROOT = Path(__file__).parent.parent
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```python\n(.*?)^```\n(?:\n?```text\n(.*?)^```\n)?", re.M | re.S)


def read(page):
    return page.read_text(encoding="utf-8")


@pytest.mark.parametrize("page", [p for p in PAGES if BLOCK.search(read(p))], ids=lambda p: p.name)
def test_code_blocks(page, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text, namespace = read(page), {"__name__": "__main__"}
    for block in BLOCK.finditer(text):
        line = text.count("\n", 0, block.start(1))
        source = "\n" * line + block[1]
        entry = len(source), None, source.splitlines(True), str(page)
        monkeypatch.setitem(linecache.cache, str(page), entry)  # For `traceable`.
        exec(compile(source, str(page), "exec"), namespace)
        xf.effects_barrier()
        printed = capsys.readouterr().out
        if block[2] is not None:
            same = doctest.OutputChecker().check_output(block[2], printed, doctest.ELLIPSIS)
            assert same, f"{page.name}:{line} printed\n{printed}"


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_links_lead_to_files(page):
    targets = re.findall(
        r"\]\((?!https?:|#)([^)#]+)", re.sub(r"(?s)```.*?```|`.*?`", "", read(page))
    )
    assert [target for target in targets if not (page.parent / target).exists()] == []
