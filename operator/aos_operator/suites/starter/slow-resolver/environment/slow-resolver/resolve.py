"""Prints the order in which to install packages. Usage: resolve.py PACKAGE... < dependencies.json"""

import json
import sys


class ResolveError(Exception):
    """The packages cannot be installed."""


def install_order(graph, wanted, path=()):
    order = []
    for package in wanted:
        if package in path:
            raise ResolveError("cycle: " + " -> ".join([*path[path.index(package) :], package]))
        if package not in graph:
            raise ResolveError(f"unknown package: {package}")
        for needed in [*install_order(graph, graph[package], (*path, package)), package]:
            if needed not in order:
                order.append(needed)
    return order


if __name__ == "__main__":
    try:
        print(*install_order(json.load(sys.stdin), sys.argv[1:]), sep="\n")
    except ResolveError as error:
        print(error)
        sys.exit(2)
