"""Every labelled case gives its findings, and no others."""

import gzip
import re

import pytest

from streamlens.findings import CAUSES
from tests.labelled import CASES, fair_causes, moment


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_findings_match_the_labels(case):
    findings = case.diagnose().findings
    assert len(findings) == len(case.expected)
    assert {case.label_of(finding)["subject"] for finding in findings} == {label["subject"] for label in case.expected}
    for finding in findings:
        label = case.label_of(finding)
        assert finding.cause in fair_causes(label)
        assert finding.count == label["count"]
        start, end = moment(label["start"]), moment(label["end"])
        leeway = max(3, (end - start).total_seconds() / 10) if end else 3
        for found, expected in ((finding.start, start), (finding.end, end)):
            assert found is None if expected is None else abs((found - expected).total_seconds()) <= leeway


@pytest.mark.parametrize("case", [case for case in CASES.values() if case.expected], ids=lambda case: case.name)
def test_evidence_quotes_the_line_that_it_cites(case):
    for finding in case.diagnose(redact=False).findings:
        assert bool(finding.missing) == (finding.confidence != "confirmed")
        for item in finding.evidence:
            content = (case.bundle / item.file).read_bytes()
            if item.line is not None:
                text = (gzip.decompress(content) if item.file.endswith(".gz") else content).decode()
                assert item.text.removesuffix("…") in re.sub(r"\x1b\[[0-9;]*m", "", text.split("\n")[item.line - 1])


def test_each_cause_has_a_case():
    labelled = {label["cause"] for case in CASES.values() for label in case.expected}
    assert {cause for causes in CAUSES.values() for cause in causes} - labelled == {"no_progress"}  # see test_cezar
