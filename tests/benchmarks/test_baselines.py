"""The plain-PyMC baselines still build, although only the benchmark samples them."""

import pytest

from tests.benchmarks import speed
from tests.benchmarks.samplers import PLAIN_IMPLEMENTATIONS
from tests.cases import get_spec


@pytest.mark.parametrize("name", speed.CASES)
def test_baseline_declares_every_free_variable(name):
    model = speed.CASES[name]()
    spec = get_spec(model)
    baseline = PLAIN_IMPLEMENTATIONS[spec.config.slope_prior].build_plain_model(spec)
    assert {variable.name for variable in model.free_RVs} <= set(baseline.named_vars)
