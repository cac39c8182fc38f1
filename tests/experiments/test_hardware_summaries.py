"""The committed summaries of the cost model and of the lifetime study."""

import pytest

from experiments.definitions import hardware, lifetime
from experiments.summary import Summary


def test_the_manual_has_what_the_cost_model_gives_today(tmp_path):
    stored, found = Summary.read("hardware").findings, hardware.summarise(tmp_path)
    assert stored == found, "Run `python -m experiments summarise hardware`."


@pytest.mark.parametrize("baseline", lifetime.BASELINES)
def test_a_gain_is_the_difference_of_the_accuracies_beside_it(baseline):
    summary, last = Summary.read("lifetime"), lifetime.PERIODS[-1]
    for design in {*lifetime.DESIGNS} - {baseline}:
        own, other = (summary.measurement(f"{name}/{last}").value for name in (design, baseline))
        assert summary.measurement(f"{design}/over {baseline}").value == pytest.approx(own - other, abs=1e-5)
