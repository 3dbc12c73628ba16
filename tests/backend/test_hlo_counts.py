"""The counts of a small program, worked by hand."""

import runpy
from pathlib import Path

HLO_COUNTS = runpy.run_path(Path(__file__).parents[2] / "benchmarks" / "speed" / "hlo_counts.py")
MODULE = """
%write_row (table: f32[100,8], i: s32[]) -> f32[100,8] {
  %table = f32[100,8]{1,0} parameter(0)
  %i = s32[] parameter(1)
  %row = f32[1,8]{1,0} slice(%table), slice={[0:1], [0:8]}
  ROOT %update = f32[100,8]{1,0} dynamic-update-slice(%table, %row, %i, %i)
}

%inner (x: f32[100,8]) -> f32[100,8] {
  %x = f32[100,8]{1,0} parameter(0)
  ROOT %kernel = f32[100,8]{1,0} fusion(%x), kind=kLoop, calls=%write_row
}

%identity (x: f32[100,8]) -> f32[100,8] {
  ROOT %x = f32[100,8]{1,0} parameter(0)
}

%duplicate (x: f32[100,8]) -> f32[100,8] {
  %x = f32[100,8]{1,0} parameter(0)
  ROOT %y = f32[100,8]{1,0} copy(%x)
}

%outer (x: f32[100,8]) -> f32[100,8] {
  %x = f32[100,8]{1,0} parameter(0)
  %y = f32[100,8]{1,0} while(%x), body=%inner, backend_config={"known_trip_count":{"n":"10"}}
  ROOT %z = f32[100,8]{1,0} conditional(%y), branch_computations={%identity, %duplicate}, \
metadata={op_name="period_4/cond"}
}

ENTRY %main (x: f32[100,8]) -> f32[100,8] {
  %x = f32[100,8]{1,0} parameter(0)
  ROOT %y = f32[100,8]{1,0} while(%x), condition=%identity, body=%outer, \
metadata={op_name="vmap(hot)/while"}
}
"""


def test_loops_branches_and_updates_in_place_are_weighted():
    module = HLO_COUNTS["HloModule"](MODULE)
    events = list(module.list_loop_events(module.find_loop("hot")))
    assert HLO_COUNTS["summarize_events"](events, step_count=10) == {
        "launches_per_step": (10 + 1 / 4) / 10,
        "host_syncs_per_step": 2 / 10,
        "bytes_per_step": (10 * (32 + 32 + 4) + 6400 / 4) / 10,
    }
