import json
import os
import subprocess
import sys

ASCII_LOCALE = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
PRINT_THE_FILE = """
import json, sys
from aos_operator.host.commands import output_of
print(json.dumps(output_of(["cat", sys.argv[1]])))
"""


def test_what_a_program_prints_keeps_its_accents_in_any_locale(tmp_path):
    """An upgrade gives Helm back the values that it printed."""
    (file := tmp_path / "values.yaml").write_bytes("team: Évaluation\n".encode())
    command = [sys.executable, "-c", PRINT_THE_FILE, file]
    printed = subprocess.check_output(command, env=os.environ | ASCII_LOCALE)
    assert json.loads(printed) == "team: Évaluation\n"
