"""Register each benchmark under a name, with the columns of its table."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

Rows = Iterator[Sequence[Any]]
Measure = Callable[[Any], Rows]


class Benchmark(NamedTuple):
    """A function of the ``BenchmarkContext`` that yields a table's rows."""

    measure: Measure
    columns: dict[str, str]
    """The ``str.format`` pattern of each column, by its header."""
    is_timed: bool
    """Whether the results depend on the hardware."""


BENCHMARKS: dict[str, Benchmark] = {}


def register_benchmark(
    name: str, columns: dict[str, str], is_timed: bool = False
) -> Callable[[Measure], Measure]:
    """Return a decorator that adds a function to ``BENCHMARKS`` as ``name``."""

    def register(measure: Measure) -> Measure:
        BENCHMARKS[name] = Benchmark(measure, columns, is_timed)
        return measure

    return register
