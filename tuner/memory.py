"""Refuses problems that could not be measured in the memory that there is."""

import resource
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

from tuned.problem import Problem
from tuner.errors import UsageError


def require_memory(problems: Iterable[tuple[str, Problem]]) -> None:
    """Raise UsageError for the first problem that is too big, naming the place given with it."""
    free = free_bytes()
    for place, problem in problems:
        if (needed := bytes_to_measure(problem)) > free:
            raise UsageError(
                f"{place}: {problem.describe()} needs {needed / 1e9:,.1f} GB of memory, "
                f"and {free / 1e9:,.1f} GB are free"
            )


def bytes_to_measure(problem: Problem) -> int:
    """Both operands, our result, and NumPy's to check it against."""
    stacks = {"S": 2 * problem.batch, "G": 0, "B": 1}  # a view lies in a wider array
    a = stacks.get(problem.layout_a, problem.batch) * problem.m * problem.k
    b = stacks.get(problem.layout_b, problem.batch) * problem.k * problem.n
    return (a + b + 2 * problem.batch * problem.m * problem.n) * np.dtype(problem.dtype).itemsize


def free_bytes() -> int:
    """What the machine has free, within this process's and its container's limits."""
    limits = [int(psutil.virtual_memory().available), *_cgroup_limits()]
    address_space, _ = resource.getrlimit(resource.RLIMIT_AS)
    return min(limits if address_space == resource.RLIM_INFINITY else [*limits, address_space])


def _cgroup_limits() -> Iterator[int]:
    membership = Path("/proc/self/cgroup")
    for line in membership.read_text().splitlines() if membership.exists() else []:
        _, controllers, group = line.split(":", 2)
        name = "memory.limit_in_bytes" if controllers else "memory.max"  # version 1 or 2
        for ancestor in Path(group), *Path(group).parents:
            with suppress(OSError, ValueError):  # no such controller here, or no limit
                yield int(Path(f"/sys/fs/cgroup/{controllers}{ancestor}", name).read_text())
