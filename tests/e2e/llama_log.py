"""Reads llama-server's log, an account of each request that owes nothing to the gateway."""

import re
from typing import NamedTuple

_TIMING = re.compile(
    r"print_timing: id +\d+ \| task (?P<task>\d+) \| \n"
    r"prompt eval time = +[\d.]+ ms / +(?P<evaluated>\d+) tokens.*\n"
    r" +eval time = +[\d.]+ ms / +(?P<output>\d+) tokens.*\n"
)
_STAMP = r"^(\d+)\.(\d\d\.\d{3})\.\d{3} "  # minutes, seconds and microseconds since the server started


class Request(NamedTuple):
    input_tokens: int
    cached_tokens: int
    output_tokens: int
    seconds: float  # from taking a slot to releasing it


def answered_requests(log):
    """In the order in which they ended."""
    requests = []
    for timing in _TIMING.finditer(log):
        task, evaluated, output = map(int, timing.groups())
        began = re.search(rf"{_STAMP}.*task {task} \| processing task", log, re.MULTILINE)
        ended = re.search(rf"{_STAMP}.*task {task} \| stop processing: n_tokens = (\d+)", log, re.MULTILINE)
        # The slot holds the prompt and all of the answer but its last token.
        prompt = int(ended[3]) - (output - 1)
        requests.append(Request(prompt, prompt - evaluated, output, _seconds(ended) - _seconds(began)))
    return requests


def _seconds(line):
    return 60 * int(line[1]) + float(line[2])
