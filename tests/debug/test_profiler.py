"""Scopes and source lines in the HLO, and in profiles."""

import gzip
import json
import re

import numpy as np
import pytest

import xlafront as xf
import xlafront.numpy as xnp
from xlafront._src.base.config import override

x = np.ones((64, 64), "float32")


def profiled_model(x):
    with xf.named_scope("encoder"):
        y = xf.jit(xf.named_call(lambda x: x @ x, name='mix "é"'))(x)
    with xf.named_scope("head"):
        return xnp.sort(y, axis=0)


FIRST = profiled_model.__code__.co_firstlineno


def events_in(folder):
    (file,) = folder.glob("plugins/profile/*/*.trace.json.gz")
    return json.loads(gzip.decompress(file.read_bytes()))["traceEvents"]


def test_scopes_and_lines_reach_the_hlo():
    lowered = xf.jit(xf.grad(lambda x: profiled_model(x).sum())).lower(x)
    assert "loc(" not in lowered.as_text()
    assert f'"{__file__}":{FIRST + 2}:0' in lowered.as_text(debug_info=True)
    for hlo in lowered.as_text("hlo", debug_info=True), lowered.compile().as_text():
        assert 'op_name="head/sort"' in hlo and '/backward/dot_general"' in hlo
        assert __file__ in hlo and f" line={FIRST + 2} " in hlo


def test_a_cached_executable_never_has_another_scope():
    for name in "first", "second":
        compiled = xf.jit(xf.named_call(xnp.cos, name=name)).lower(x).compile()
        assert f'op_name="{name}/cos"' in compiled.as_text()


@pytest.mark.parametrize("exact", [False, True])
def test_lines_are_in_the_cache_key_on_request(exact):
    xf.clear_caches()
    one = xf.jit(lambda x: xnp.tan(x))
    other = xf.jit(lambda x: xnp.tan(x))
    with override(compilation_cache_include_metadata_in_key=exact):
        lines = {re.search(r" line=(\d+)", f.lower(x).compile().as_text())[1] for f in (one, other)}
    assert len(lines) == 1 + exact == 1 + other.compile_stats().compilations


@pytest.mark.cpu
def test_a_trace_has_scopes_lines_and_annotations(tmp_path):
    xf.clear_caches()
    model = xf.profiler.annotate_function(xf.jit(profiled_model), name="call", size=64)
    model(x)
    with xf.profiler.trace(tmp_path), xf.profiler.StepTraceAnnotation("step", step_num=7):
        model(x).block_until_ready()
    events = {event.get("name"): event.get("args") for event in events_in(tmp_path)}
    assert events["head/sort"]["source"] == f"{__file__}:{FIRST + 4}"
    assert events['encoder/mix "é"/dot_general']["source"] == f"{__file__}:{FIRST + 2}"
    assert (events["call"]["size"], events["step"]["step_num"]) == ("64", "7")
    (planes,) = tmp_path.glob("plugins/profile/*/*.xplane.pb")
    assert b"head/sort" in planes.read_bytes()


def test_no_profile_is_lost(tmp_path):
    for _ in range(3):
        with pytest.raises(KeyError), xf.profiler.trace(tmp_path, create_perfetto_trace=True):
            raise KeyError
    assert len(list(tmp_path.glob("plugins/profile/*/perfetto_trace.json.gz"))) == 3
    assert [path.name for path in tmp_path.iterdir()] == ["plugins"]


def test_misuse(tmp_path):
    with pytest.raises(RuntimeError, match="start_trace"):
        xf.profiler.stop_trace()
    (tmp_path / "file").touch()
    with pytest.raises(FileExistsError):
        xf.profiler.start_trace(tmp_path / "file")
    with xf.profiler.trace(tmp_path), pytest.raises(RuntimeError, match="already"):
        xf.profiler.start_trace(tmp_path)
    assert events_in(tmp_path)


def test_a_profile_in_memory_can_be_read_and_written_later(tmp_path):
    with xf.profiler.trace() as session:
        with xf.profiler.TraceAnnotation("in memory"):
            pass
        with pytest.raises(RuntimeError, match="stopped"):
            session.export_profile_data(tmp_path)
    lines = [line for plane in session.profile_data.planes for line in plane.lines]
    assert "in memory" in [event.name for line in lines for event in line.events]
    xf.profiler.export_profile_data(session, tmp_path, session_id="named")
    assert "in memory" in [event.get("name") for event in events_in(tmp_path)]
    assert [run.name for run in tmp_path.glob("plugins/profile/*")] == ["named"]
    with pytest.raises(ValueError, match="needs a log_dir"):
        xf.profiler.start_trace(create_perfetto_trace=True)
