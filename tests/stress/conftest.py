import os

import pytest


@pytest.fixture
def scale():
    """Multiplies the lengths of long runs. `make stress` sets it to 100."""
    return int(os.environ.get("STRESS_SCALE", "1"))
