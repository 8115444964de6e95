"""Reads a file of MLPerf's trajectories as a suite, with a task for each conversation.

The file is read a line at a time, and only one conversation at a time is held in decoded form.
"""

import codecs
import os
import re
import stat
from collections.abc import Iterable, Iterator, Mapping
from itertools import count
from pathlib import Path
from typing import BinaryIO

import msgspec

from aos_operator.api.problems import InvalidInputError, Problem
from aos_operator.suites.mlperf.conversation import Conversation
from aos_operator.suites.mlperf.rows import MAX_NESTING, Row, RuleError, build_conversation, parse_row
from aos_operator.suites.mlperf.task import conversation_task
from aos_operator.suites.paths import GIB, UnsupportedError
from aos_operator.suites.suite import SUITE_FORMAT, Suite, SuiteContents

SUFFIX = ".jsonl"
MAX_FILE_BYTES = 2 * GIB
MAX_CONVERSATIONS = 20_000
MAX_CONVERSATION_ROWS = 20_000
# A conversation may be much larger than its last request, since each of its rows may repeat the tools.
MAX_CONVERSATION_BYTES = 256 * 2**20
# These two are the gateway's limits on text, less room for the salts and the run's own parameters.
MAX_REQUEST_BYTES = 31 * 2**20
MAX_REQUEST_COMMAS = 980_000

_REPEAT = re.compile(r"(.+)__repeat_([2-9]|[1-9]\d+)")
_NOT_A_NUMBER = re.compile(rb"-?(NaN|Infinity)")
_LONE_SURROGATE = re.compile(rb"(?i)\\ud[89ab]\w\w(?!\\ud[c-f])|(?<!\\ud[89ab]\w\w)\\ud[c-f]\w\w")
# How other kinds of file begin, and what to say about each.
_OTHER_FORMATS = {
    (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, b"{\0", b"\0"): "is in UTF-16 or UTF-32; save it as UTF-8",
    (b"\x1f\x8b", b"PK\x03\x04", b"\x28\xb5\x2f\xfd"): "is compressed; unpack it",
    (b"PAR1",): "is a Parquet file; convert it to JSON lines",
    (b"version https://git-lfs",): "is a Git LFS pointer, not the file itself; run `git lfs pull`",
    (b"[",): "is a JSON array; write one object on each line, as `jq -c '.[]'` does",
}


def is_trajectory_file(path: Path) -> bool:
    return path.suffix.lower() == SUFFIX and not os.path.isdir(path)  # noqa: PTH112


def read_trajectories(path: Path) -> tuple[Suite, SuiteContents]:
    """Raises InvalidInputError, with the first line that breaks a rule."""
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise UnsupportedError("is a pipe, socket or device; give a plain file")
        if status.st_size > MAX_FILE_BYTES:
            raise UnsupportedError(f"is larger than {MAX_FILE_BYTES // GIB} GiB; split it")
        with path.open("rb") as file:
            return parse_trajectories(file)
    except OSError as error:
        raise InvalidInputError([Problem(str(path), f"cannot be read: {error.strerror}")]) from error
    except UnsupportedError as error:
        raise InvalidInputError([Problem(str(path), error.reason)]) from error


def parse_trajectories(file: BinaryIO) -> tuple[Suite, SuiteContents]:
    """Raises UnsupportedError."""
    contents, tasks = SuiteContents(), []
    for rows in _conversations(_lines(file)):
        conversation, notes = build_conversation(rows)
        _require_small_requests(conversation, rows)
        tasks.append(conversation_task(conversation, contents, notes))
    if not tasks:
        raise UnsupportedError("holds no conversations; write one message on each line")
    return Suite(SUITE_FORMAT, tuple(tasks)), contents


def _require_small_requests(conversation: Conversation, rows: Iterable[Row]) -> None:
    requests = sorted((it for it in rows if it.role != "assistant"), key=lambda it: it.turn)
    size = commas = 0
    earlier: object = conversation.system
    for row, turn in zip(requests, conversation.turns, strict=True):
        added, earlier = msgspec.json.encode([earlier, turn.messages]), turn.answer
        size, commas = size + len(added), commas + added.count(b",") + 1
        fields = msgspec.json.encode(conversation.fields | turn.fields)
        if size + len(fields) > MAX_REQUEST_BYTES:
            row.refuse(f"with its history, a request may have {MAX_REQUEST_BYTES >> 20} MiB; stop before it")
        if commas + fields.count(b",") > MAX_REQUEST_COMMAS:
            row.refuse(f"with its history, a request may have {MAX_REQUEST_COMMAS:,} commas; stop before it")


def _lines(file: BinaryIO) -> Iterator[tuple[int, bytes]]:
    """Yield the lines that are not blank, with their numbers."""
    for number in count(1):
        if not (line := file.readline(MAX_REQUEST_BYTES + 1)):
            return
        length, line = len(line), line.removeprefix(codecs.BOM_UTF8)  # joined files have several marks
        if number == 1 and (hint := next((v for k, v in _OTHER_FORMATS.items() if line.startswith(k)), "")):
            raise UnsupportedError(hint)
        if length > MAX_REQUEST_BYTES:
            raise RuleError(number, f"is longer than {MAX_REQUEST_BYTES >> 20} MiB; shorten it")
        if line and not line.isspace():
            yield number, line


def _conversations(lines: Iterable[tuple[int, bytes]]) -> Iterator[list[Row]]:
    first_lines: dict[str, int] = {}
    rows: list[Row] = []
    size = 0
    for number, line in lines:
        if (row := parse_row(_decode(line, number), number)) is None:
            continue
        if not rows or row.conversation != rows[0].conversation:
            if rows:
                yield rows
            _require_new(row, first_lines)
            first_lines[row.conversation], rows, size = number, [], 0
        rows.append(row)
        size += len(line)
        if len(rows) > MAX_CONVERSATION_ROWS or size > MAX_CONVERSATION_BYTES:
            limits = f"{MAX_CONVERSATION_ROWS:,} rows and {MAX_CONVERSATION_BYTES >> 20} MiB"
            row.refuse(f"a conversation may have {limits}; shorten this one")
    if rows:
        yield rows
    for name, number in first_lines.items():
        if (repeat := _REPEAT.fullmatch(name)) and repeat[1] in first_lines:
            owner = f"the conversation on line {first_lines[repeat[1]]}"
            raise RuleError(number, f"{name!r} is the name of {owner} in pass {repeat[2]}; rename one")


def _require_new(row: Row, first_lines: Mapping[str, int]) -> None:
    if row.conversation in first_lines:
        row.refuse(
            f"conversation {row.conversation!r} began on line {first_lines[row.conversation]}, and another "
            "has come between; a conversation's rows must be adjacent, and its id its own"
        )
    if len(first_lines) == MAX_CONVERSATIONS:
        row.refuse(f"a file may have {MAX_CONVERSATIONS:,} conversations; split it")


def _decode(line: bytes, number: int) -> object:
    try:
        return msgspec.json.decode(line)
    except RecursionError as error:
        raise RuleError(number, f"is nested more than {MAX_NESTING} deep; flatten it") from error
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise RuleError(number, _syntax_rule(line, str(error))) from error


def _syntax_rule(line: bytes, error: str) -> str:
    position = re.search(r"\(byte (\d+)\)", error)
    offset = int(position[1]) if position else len(line)
    if found := _NOT_A_NUMBER.search(line, max(0, offset - 1), offset + len("-Infinity")):
        return f"holds {found[0].decode()}, which JSON does not have; write a finite number or null"
    if found := _LONE_SURROGATE.search(line, max(0, offset - 12) if position else 0):
        return f"holds {found[0].decode()}, half of a surrogate pair, which is not text; remove it"
    if "utf-8" in error.lower():
        return "is not UTF-8; save the file as UTF-8"
    if b"\r{" in line:
        return "holds several rows with only CR between them; end each with LF or CRLF"
    reason = error.removeprefix("JSON is malformed: ").replace("Input data was truncated", "it ends early")
    return f"is not valid JSON: {reason}; each line must be one whole object"
