"""Rejects a Harbor task that would be misgraded because a sandbox differs from Harbor's container.

Only what a script says outright counts, since a false alarm keeps a good task from running. Proving the
suite finds the rest.
"""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from aos_operator.stream.text import one_line
from aos_operator.suites import dockerfile
from aos_operator.suites.files import DOCKERFILE, read_head
from aos_operator.suites.harbor.scripts import MAX_SCRIPT_BYTES, Script
from aos_operator.suites.harbor.verifier import OUTPUT_FILE
from aos_operator.suites.paths import SuitePath, UnsupportedError
from aos_operator.suites.task import REWARD_FOLDER, TESTS_FOLDER, Grader


class _Need(NamedTuple):
    """Something that a sandbox lacks, and how a script shows that it needs it."""

    words: tuple[str, ...]  # a script with none of these is not searched
    pattern: re.Pattern[str]
    problem: str


_COMMAND_START = r"(?:^|[;&|(!]|\b(?:if|then|do|until|while|sudo|exec|timeout \S+) ) ?"
_NEEDS = (
    _Need(
        ("/proc/1/", "kill ", "kill(1", "-p 1", "-p1"),
        re.compile(
            r"""(?<![\w/])/proc/1/(?:fd|environ|cmdline|comm|exe)\b(?![\w/]*["'] (?:not )?in )"""
            rf"|{_COMMAND_START}(?:kill (?:-s \w+ |-(?!0 )\w+ )?|ps [^;&|]*-p ?)1 ?(?:$|[;&|)]|-o|2?>)"
            r"|\bos\.kill\(1, (?!0\))"
        ),
        "relies on PID 1, which here is the sandbox's supervisor and not the entrypoint; "
        "find the process by its name or a PID file",
    ),
    _Need(
        ("SOCK_RAW", "tcpdump ", "ping -"),
        re.compile(
            r"\bsocket\((?:socket\.)?[AP]F_(?:INET6?|PACKET), ?(?:socket\.)?SOCK_RAW\b"
            rf"|{_COMMAND_START}(?:tcpdump (?![^;&|]*-d)[^;&|]*-\w*i |ping [^;&|]*(?:localhost|127\.0\.0\.1))"
        ),
        "needs a raw socket, and a sandbox has no CAP_NET_RAW; use TCP, UDP or a recorded capture",
    ),
)

_NUMBER = r"(-?[0-9]+(?:\.[0-9]+)?)"
_WRITES_REWARD = re.compile(
    rf"""\b(?:echo|printf) +["']?(?:{_NUMBER}(?:\\n)?|\{{ *\\?"reward\\?": *{_NUMBER} *\}})["']? *"""
    rf"""(?:>|\| *tee) *["']?{REWARD_FOLDER}/reward\.(?:txt|json)"""
)

_CLEARED_PATH = rf"""(?<![\w./}})~-])((?:{TESTS_FOLDER}|{REWARD_FOLDER})/[\w./-]*\w)(?![\w./$*-])"""
_WRITES_CLEARED_PATH = re.compile(
    rf"""(?:> *|\b(?:tee|touch) (?:-\w+ )*)["']?{_CLEARED_PATH}"""
    rf"""|\b(?:cp|mv|install|ln) [^;&|]* ["']?{_CLEARED_PATH}["']? *(?:$|[;&|])"""
    rf"""|\bopen\(["']{_CLEARED_PATH}["'], *["'][wax]"""
    rf"""|\bPath\(["']{_CLEARED_PATH}["']\)\.write_"""
)
# Harbor too removes or overwrites these before the test.
_HARBORS_OWN = (f"{REWARD_FOLDER}/reward.txt", f"{REWARD_FOLDER}/reward.json", OUTPUT_FILE)

_SYSTEM_INIT = re.compile(r"(/usr)?(/sbin/init|/(lib/systemd|bin)/systemd)|systemd")


def require_no_missing_feature(task: SuitePath, scripts: Sequence[Script]) -> None:
    for need in _NEEDS:
        for where, match in _search(scripts, need.words, need.pattern):
            raise UnsupportedError(f"{task}: {where} ({one_line(match.string, 60)}) {need.problem}")


def require_rewards_in_range(task: SuitePath, tests: Sequence[Script]) -> None:
    for where, match in _search(tests, (f"{REWARD_FOLDER}/reward.",), _WRITES_REWARD):
        if not 0 <= float(reward := match[1] or match[2]) <= 1:
            raise UnsupportedError(
                f"{task}: {where} writes the reward {one_line(reward, 20)}, which here is a grader's error; "
                "scale its rewards to lie from 0 to 1"
            )


def require_no_handover(
    task: SuitePath, solution: Sequence[Script], tests: Sequence[Script], grader: Grader
) -> None:
    """Reject a solution that leaves a file for the tests in a folder which is cleared before they run."""
    for where, path in _cleared_paths_written(solution):
        replaced = {f"{it.folder}/{file.path}" for it in grader.uploads for file in it.files}
        if path in {*_HARBORS_OWN, *replaced, *(it for _, it in _cleared_paths_written(tests))}:
            continue
        mention = re.compile(rf"(?<![\w./-]){re.escape(path)}(?![\w.-])")
        if any(_search(tests, (path,), mention)):
            raise UnsupportedError(
                f"{task}: {where} writes {path} for the tests, but what an agent writes there is removed "
                "before grading; have the task use /logs/artifacts or the working directory"
            )


def require_no_system_init(folder: SuitePath, root: Path) -> None:
    """Reject the folder's Dockerfile if its ENTRYPOINT works only as PID 1."""
    if not (path := folder / DOCKERFILE).exists:
        return
    text = read_head(path, root, MAX_SCRIPT_BYTES).decode("utf-8-sig", errors="replace")
    if "entrypoint" not in text.lower():
        return
    program = ""
    for it in dockerfile.parse(text).instructions:
        if it.keyword == "FROM":
            program = ""
        elif it.keyword == "ENTRYPOINT":
            program = next((word for word in re.findall(r"[\w./-]+", it.arguments) if word != "exec"), "")
    if _SYSTEM_INIT.fullmatch(program) or (program == "/init" and "s6-overlay" in text):
        raise UnsupportedError(
            f"{path} has the ENTRYPOINT {program}, which must be PID 1, and here that is the sandbox's "
            "supervisor; start the services from a script or with supervisord"
        )


def _cleared_paths_written(scripts: Sequence[Script]) -> Iterator[tuple[str, str]]:
    for where, match in _search(scripts, (TESTS_FOLDER, REWARD_FOLDER), _WRITES_CLEARED_PATH):
        yield where, str(PurePosixPath(next(filter(None, match.groups()))))


def _search(
    scripts: Sequence[Script], words: Sequence[str], pattern: re.Pattern[str]
) -> Iterator[tuple[str, re.Match[str]]]:
    """Yield each match in a line that has one of the words, with the script's name and the line's number."""
    for script in scripts:
        if present := [word for word in words if word in script.text]:
            for number, line in script.code_lines():
                if any(word in line for word in present):
                    yield from ((f"line {number} of {script.name}", it) for it in pattern.finditer(line))
