"""Prints the order in which to install packages. Usage: resolve.py PACKAGE... < dependencies.json"""

import json
import sys


class ResolveError(Exception):
    """The packages cannot be installed."""


def install_order(graph, wanted):
    # Both are dicts for the sake of ordered keys with quick look-up.
    order, path = {}, {}
    pending = [iter(wanted)]
    while pending:
        package = next(pending[-1], None)
        if package is None:
            pending.pop()
            if path:
                order[path.popitem()[0]] = None
        elif package in path:
            raise ResolveError("cycle: " + " -> ".join([*list(path)[path[package] :], package]))
        elif package not in graph:
            raise ResolveError(f"unknown package: {package}")
        elif package not in order:
            path[package] = len(path)
            pending.append(iter(graph[package]))
    return list(order)


if __name__ == "__main__":
    try:
        print(*install_order(json.load(sys.stdin), sys.argv[1:]), sep="\n")
    except ResolveError as error:
        print(error)
        sys.exit(2)
