"""Collection of the current job's warnings, for its report and its MLflow run."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from zoo.errors import format_for_command_line

log = logging.getLogger("genezoo")


class _WarningCollector(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.messages: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.messages.append(format_for_command_line(record.getMessage()))


@contextmanager
def collect_warnings() -> Iterator[None]:
    """Collect the warnings of the `genezoo` logger for the duration of the block. Blocks may be nested."""
    log.addHandler(collector := _WarningCollector())
    try:
        yield
    finally:
        log.removeHandler(collector)


def get_warnings() -> list[str]:
    """Return the distinct warnings of the enclosing `collect_warnings` blocks, in the order logged."""
    collectors = [handler for handler in log.handlers if isinstance(handler, _WarningCollector)]
    return list(dict.fromkeys(message for collector in collectors for message in collector.messages))
