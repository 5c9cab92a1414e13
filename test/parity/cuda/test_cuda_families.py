"""Each checkpoint of test/fixtures/families on the GPU, against transformers."""

import pytest
from comparison import row_errors
from driver import F32, LEVELS
from families import FAMILIES, read_case
from test_families import assert_matches


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("name", FAMILIES)
def test_prefill_and_decode_match(gpu_plan, name, level):
    case = read_case(name)
    run = assert_matches(gpu_plan(case.folder, level, *F32), case)
    assert "cpu" not in run.report["device"]


@pytest.mark.parametrize("weights", [(), ("--weight-type", "q8")])
def test_default_types_hold_states_beyond_f16(gpu_plan, weights):
    case = read_case("gemma3-large-states")
    run = gpu_plan(case.folder, *weights).run(case.prompt, 1)
    assert row_errors(run.logits, case.logits[: len(case.prompt)]).mean() < 0.05
