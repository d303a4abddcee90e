"""Work is counted in function calls, which a busy machine does not change."""

import cProfile
import pstats

import pytest
from stress.growth import PROGRAMS, STAGES

from xlafront._src.base.config import override


def profile(program, stage, size):
    with override(enable_checks=False), cProfile.Profile() as profiler:
        STAGES[stage](*PROGRAMS[program][0](size))
    return pstats.Stats(profiler)


def calls(program, stage, size):
    return profile(program, stage, size).total_calls


@pytest.mark.parametrize("stage", STAGES)
@pytest.mark.parametrize("program, size", [("equations", 500), ("leaves", 300)])
def test_work_is_linear_in_the_size_of_a_program(program, size, stage):
    calls(program, stage, 8)  # Imports what is loaded lazily.
    assert calls(program, stage, 4 * size) < 4.5 * calls(program, stage, size)


NESTED = [name for name in PROGRAMS if "levels" in name]


@pytest.mark.parametrize("stage", STAGES)
@pytest.mark.parametrize("program", NESTED)
def test_each_level_of_nesting_is_traced_a_fixed_number_of_times(program, stage):
    traces = lambda depth: sum(
        count
        for (path, _, name), (_, count, *_) in profile(program, stage, depth).stats.items()
        if name == "stage" and path.endswith("stage.py")
    )
    assert 0 < traces(50) < 11 * traces(5)


@pytest.mark.parametrize("program", NESTED)
def test_nesting_is_not_exponential(program):
    calls(program, "grad, lowered", 2)
    assert calls(program, "grad, lowered", 12) < 5 * calls(program, "grad, lowered", 6)
