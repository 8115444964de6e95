"""Compares what each side gave with what each task states, and lays that out as a table."""

import math
from collections import Counter
from typing import NamedTuple

from tests.conformance.case import Case, Observed

HARBOR, OURS = "harbor", "ours"
NOT_REPORTED = Observed("missing", "it reported nothing for this task")


class Row(NamedTuple):
    case: Case
    seen: dict[str, Observed]  # by side, for those that ran

    def exception(self, side):
        return self.case.ack if side == HARBOR else self.case.ours

    def complaints(self):
        for side, (result, detail) in self.seen.items():
            listed = self.exception(side)
            expected = listed.result if listed else self.case.docker
            if listed and is_same(result, self.case.docker):
                yield f"{side} no longer differs from Docker, though it is listed: {listed.why}"
            elif not is_same(result, expected):
                yield f"{side} gave {shown(result)}, not {shown(expected)}. {detail}".strip()

    def remark(self):
        if any(self.complaints()):
            return "WRONG"
        listed = (("listed", self.case.ours), ("Docker decides", self.case.ack))
        return "; ".join(f"{label}: {it.why}" for label, it in listed if it)


def compare(cases, results_by_side):
    return [
        Row(case, {side: results.get(case.name, NOT_REPORTED) for side, results in results_by_side.items()})
        for case in cases
    ]


def is_same(one, other):
    if isinstance(one, str) or isinstance(other, str):
        return one == other
    return math.isclose(one, other, abs_tol=1e-6)


def shown(result):
    return result if isinstance(result, str) else f"{result:g}"


def table(rows):
    width = max(len(row.case.name) for row in rows)

    def line(name, results, remark=""):
        return f"{name:{width}}  {''.join(f'{it:11}' for it in results)}{remark}".rstrip()

    lines = [line("Task", ["Docker", "ack", "Ours"])]
    for row in rows:
        seen = [shown(row.seen[side].result) if side in row.seen else "-" for side in (HARBOR, OURS)]
        lines.append(line(row.case.name, [shown(row.case.docker), *seen], row.remark()))
    lines += ["", *(f"{row.case.name}: {it}" for row in rows for it in row.complaints())]
    return "\n".join([*lines, _totals(rows)])


def _totals(rows):
    counts = Counter(map(_kind, rows))
    return (
        f"{len(rows)} tasks on {' and '.join(rows[0].seen)}: {counts['same']} agree, "
        f"{counts['ack']} where ack differs and Docker's source decides, "
        f"{counts['listed']} listed differences, {counts['wrong']} wrong"
    )


def _kind(row):
    if any(row.complaints()):
        return "wrong"
    if OURS in row.seen and row.case.ours:
        return "listed"
    return "ack" if row.case.ack else "same"
