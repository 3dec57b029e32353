"""Suppress the log output of third-party libraries."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def disable_logger(name: str) -> Iterator[None]:
    """Disable the logger called ``name`` for the duration of the block."""
    logger = logging.getLogger(name)
    was_disabled = logger.disabled
    logger.disabled = True
    try:
        yield
    finally:
        logger.disabled = was_disabled
