"""What a record says of the reports that it sums up."""

import pytest

from t81.runtime.conformance.corpus import case_names, family_of
from t81.runtime.conformance.survey import Survey
from t81.runtime.conformance.trial import Refusal, Report
from t81.runtime.governance import Backend


def record_of(form, backend=None, **reports):
    backend = backend or Backend("other", print)
    survey = Survey([backend], [each for each in case_names(form) if family_of(each) == "ace"], 0)
    survey.reports = {(backend.name, name): reports.get(name, Report()) for name in survey.names}
    return survey.record(backend)


@pytest.mark.parametrize(
    ("form", "kind", "is_complete"),
    [
        ("full", "ineligible", True),
        ("full", "unavailable", False),
        ("default", "ineligible", False),
    ],
)
def test_only_the_full_form_is_complete_and_refusals_are_no_passes(form, kind, is_complete):
    record = record_of(form, **{"ace.matmul.0": Report(refusal=Refusal(kind, "no"))})
    assert record.is_complete is is_complete
    assert record.families["ace"].equivalence == (record_of(form).families["ace"][0].cases - 1, 0)


def test_an_emulator_speaks_for_what_it_emulates_and_says_so():
    record = record_of("quick", Backend("other", print, emulates="cpu"))
    assert (record.backend, record.is_emulated) == ("cpu", True)
    assert not record_of("quick").is_emulated
