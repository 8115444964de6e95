import json

from tests.stand_ins.assistant_run import assistant_run


def rows(aosctl, folder):
    section = aosctl("report", folder, "--output", "markdown").stdout.split("## Context across tasks")[1]
    return [line.strip("| ").split(" | ")[2:] for line in section.split("\n\n")[1].splitlines()[2:]]


def test_each_task_has_its_wait_its_context_and_its_compactions(aosctl, tmp_path):
    assert rows(aosctl, assistant_run(tmp_path, "abc")) == [
        ["1", "1", "0", "0.0", "4.0", "10,000", "40,000", "0"],
        ["2", "1", "0", "10.0", "4.0", "50,000", "80,000", "0"],
        ["3", "1", "0", "20.0", "4.0", "90,000", "20,000", "1"],
    ]
    (stream,) = json.loads(aosctl("report", tmp_path, "--output", "json").stdout)["context"]
    assert [it["deliveredSeconds"] for it in stream["tasks"]] == [0, 10, 20]


def test_a_long_stream_has_few_rows_and_loses_no_task(aosctl, tmp_path):
    found = rows(aosctl, assistant_run(tmp_path, [f"t{n}" for n in range(25)]))
    assert [it[:2] for it in (found[0], found[-1])] == [["1 to 3", "3"], ["25", "1"]]
    assert sum(int(it[-1]) for it in found) == 9
