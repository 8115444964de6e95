import json

import pytest

from aos_operator.api.status import RunStatus
from aos_operator.doctor.finding import Finding, Level
from aos_operator.report.formats import to_json


@pytest.mark.parametrize("text", ["\x1b[2J\x7f\x9b", "caf\udce9"])
def test_any_text_comes_out_printable_and_with_the_format(text):
    printed = to_json({"text": text})
    assert printed.replace("\n", "").isprintable()
    assert json.loads(printed) == {"format": 1, "text": text}


def test_models_and_dataclasses_become_objects():
    status = RunStatus(observedGeneration=2)
    said = json.loads(to_json({"status": status, "finding": Finding("disk", Level.OK, "Free.")}))
    assert said["status"] == status.to_json()
    assert said["finding"] == {"check": "disk", "level": "ok", "message": "Free.", "fix": ""}
