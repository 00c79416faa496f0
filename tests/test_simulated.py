"""A quick slice of the simulator: every kind of scenario once. `benchmarks/accuracy.py` runs thousands."""

import pytest

import streamlens as sl
from tests.simulator import KINDS, kind_of, simulate
from tests.simulator.judge import judge

SEEDS = range(8 * len(KINDS), 9 * len(KINDS))


@pytest.mark.parametrize("seed", SEEDS, ids=kind_of)
def test_every_incident_is_found_and_nothing_is_wrong(seed, tmp_path):
    scenario = simulate(seed, tmp_path)
    tally = judge(scenario, sl.diagnose(sl.load(tmp_path, **scenario.options)).to_dict()["findings"])
    assert (tally.found, tally.right, tally.wrong_confirmed, tally.false_alarms) == (tally.incidents, tally.named, 0, 0)
