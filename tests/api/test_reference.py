import runpy
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_the_reference_is_current():
    written = runpy.run_path(ROOT / "tools" / "api_reference.py")["reference"]()
    is_current = (ROOT / "docs" / "api.md").read_text(encoding="utf-8") == written + "\n"
    assert is_current, "run `make api`"
