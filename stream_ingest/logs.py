"""Logging: text on a terminal, JSON lines elsewhere, and never a flood."""

import logging
import re
import sys
import time
from collections import Counter

import orjson

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_BURST = 5
_WINDOW_SECONDS = 30


def printable(text: str) -> str:
    """Spell out the characters that would move a terminal's cursor or reorder its text."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


class _RateLimit(logging.Filter):
    """Lets each kind of warning or error through a few times per window, and counts the rest."""

    def __init__(self) -> None:
        super().__init__()
        self._window_start = 0.0
        self._seen: Counter[object] = Counter()
        self._suppressed: Counter[object] = Counter()

    def filter(self, record: logging.LogRecord) -> bool:
        kind = record.msg
        if record.levelno == logging.DEBUG:
            return True
        if record.name == "librdkafka" and isinstance(record.args, tuple) and record.args:
            kind = record.args[0]  # Its lines share one format, and lead with a word such as FAIL.
            if kind == "TXNERR":  # The worker reports these itself, knowing which are routine.
                return False
        elif record.levelno < logging.WARNING:
            return True
        if record.created - self._window_start > _WINDOW_SECONDS:
            self._window_start = record.created
            self._seen.clear()
        self._seen[kind] += 1
        if self._seen[kind] > _BURST:
            self._suppressed[kind] += 1
            return False
        if count := self._suppressed.pop(kind, 0):
            record.msg = f"{record.msg} ({count} more like this were not logged)"
        return True


class _TextFormat(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        return f"{time.strftime('%H:%M:%S', time.localtime(record.created))} {record.levelname.lower():7} " + printable(
            record.message
        )


def _encodable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()


class _JsonFormat(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(record.created)) + f".{int(record.msecs):03d}Z",
            "level": record.levelname.lower(),
            "logger": record.name,
            "pid": record.process,
            "message": _encodable(record.getMessage()),
        }
        if record.exc_info:
            line["traceback"] = _encodable(self.formatException(record.exc_info))
        return orjson.dumps(line).decode()


def configure_logging(level: str = "info") -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_TextFormat() if sys.stderr.isatty() else _JsonFormat())
    handler.addFilter(_RateLimit())
    logging.basicConfig(level=level.upper(), handlers=[handler], force=True)
