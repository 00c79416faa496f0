"""The labelled cases, and how a result is held to their labels."""

import json
import re
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import streamlens as sl

ROOT = Path(__file__).parent.parent


@dataclass(frozen=True)
class Case:
    name: str
    bundle: Path
    options: dict
    expected: list

    def diagnose(self, bundle=None, **options):
        return sl.diagnose(sl.load(bundle or self.bundle, **self.options | options))

    def label_of(self, finding):
        """The expected finding on the same subject, if there is one."""
        for label in self.expected:
            pattern = rf"(?<![A-Za-z0-9]){re.escape(label['subject'])}(?![A-Za-z0-9])"
            if label["diagnosis"] == finding.diagnosis and re.search(pattern, finding.subject, re.IGNORECASE):
                return label
        return None


def _read(folder):
    truth = json.loads((folder / "truth.json").read_text(encoding="utf-8"))
    options = {
        flag.removeprefix("--"): value for flag, value in zip(truth["args"][::2], truth["args"][1::2], strict=True)
    }
    return Case(folder.name, folder / "bundle", options, truth["expect"])


CASES = {folder.name: _read(folder) for folder in sorted((ROOT / "tests" / "cases").iterdir()) if folder.is_dir()}


def fair_causes(label):
    return {label["cause"], *label.get("also_fair", ())}


def moment(text):
    return datetime.fromisoformat(text) if text else None


def verdicts(result):
    """What must stay the same when only the form of the input changes."""
    found = [finding.to_dict() for finding in result.findings]
    keys = ("diagnosis", "subject", "cause", "confidence", "start", "end", "count")
    return sorted((tuple(finding[key] for key in keys) for finding in found), key=str)
