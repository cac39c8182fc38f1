"""The month up to which a saved model has learned."""

import pytest
from pydantic import ValidationError

from vct107.encoder.spec import EncoderSpec
from vct107.utils.periods import latest_month
from vct107_bench.models import learning
from vct107_bench.models.model_file import ModelMetadata


@pytest.fixture
def model():
    spec = EncoderSpec(model="lab/net", revision="1", precision="fp32", device="cpu")
    return learning.untrained("ncm", None, ["cat", "dog"], spec, "lab/net", "cpu")


@pytest.mark.parametrize(
    ("dates", "month"),
    [(["2020", "2020-04-30", "2020-02"], "2020-04"), (["2019-05-01", "2020"], "2020-12"), ([], None)],
)
def test_a_bare_year_ends_in_december_unless_other_dates_have_months(dates, month):
    assert latest_month(dates) == month


@pytest.mark.parametrize(
    ("periods", "last_month", "period", "data_until", "expected"),
    [
        ([], None, "2020-Q2", "2020-04", "2020-04"),
        ([], None, "2020-Q1", "2020-04", "2020-03"),
        (["2020"], None, "2020-Q1", "2020-02", "2020-12"),  # Class folders and format 1 record no month.
        (["2020"], "2020", "2020-Q1", "2020-02", "2020-12"),
        (["2020-Q2"], "2020-04", "2020-Q2", None, "2020-06"),
        (["2020-Q2"], "2020-04", "spring", None, "2020-04"),
        (["spring"], None, "summer", None, None),
    ],
)
def test_it_follows_the_data_and_never_goes_back(model, periods, last_month, period, data_until, expected):
    model.metadata.periods, model.metadata.last_month = periods, last_month
    learning.record_last_month(model, period, data_until)
    assert model.metadata.last_month == expected


@pytest.mark.parametrize("month", ["April", "2020-13", ""])
def test_a_stored_value_that_is_no_month_is_refused(model, month):
    with pytest.raises(ValidationError, match="last_month"):
        ModelMetadata.model_validate(model.metadata.model_dump() | {"last_month": month})
