"""Compares versions and matches them against ranges."""

import re

CONDITION = re.compile(r"(<=|>=|[<>=~^]?)(.+)")
ACCEPTED = {"<": {-1}, "<=": {-1, 0}, ">": {1}, ">=": {0, 1}, "=": {0}, "": {0}}


def parse(version):
    """The three numbers, and the identifiers of the pre-release."""
    core, _, prerelease = version.partition("-")
    numbers = tuple(int(number) for number in core.partition("+")[0].split("."))
    prerelease = prerelease.partition("+")[0]
    return numbers, prerelease.split(".") if prerelease else []


def precedence(version):
    numbers, identifiers = parse(version)
    return numbers, not identifiers, [(not name.isdigit(), name) for name in identifiers]


def compare(a, b):
    left, right = precedence(a), precedence(b)
    return (left > right) - (left < right)


def meets(version, condition):
    operator, bound = CONDITION.fullmatch(condition).groups()
    if operator in ACCEPTED:
        return compare(version, bound) in ACCEPTED[operator]
    numbers, wanted = parse(version)[0], parse(bound)[0]
    fixed = 2 if operator == "~" else 1
    return compare(version, bound) >= 0 and numbers[:fixed] == wanted[:fixed]


def satisfies(version, spec):
    return any(all(meets(version, part) for part in option.split()) for option in spec.split("||"))


def newest(versions, spec):
    return max((version for version in versions if satisfies(version, spec)), default=None)
