"""Errors, sorted by who must act. Bad data is not among them: it becomes a reject."""

import difflib
import importlib
from collections.abc import Iterable
from types import ModuleType


class SetupError(Exception):
    """The config, a transform or the command line is wrong. Each problem says where, what and how to fix it."""

    def __init__(self, *problems: str) -> None:
        super().__init__("\n".join(problems))
        self.problems = problems


class Outage(Exception):
    """A dependency did not answer. The work is tried again and never becomes a reject."""

    def __init__(self, dependency: str, detail: str) -> None:
        """`dependency` is broker, store, registry or database. `detail` holds no secret and no row value."""
        super().__init__(f"{dependency} unavailable: {detail}")
        self.dependency = dependency


class RunError(Exception):
    """A command cannot go on, for a reason that one line explains."""


def suggest(word: str, choices: Iterable[str]) -> str:
    """The tail of a message about an unknown word: its nearest match, if there is one."""
    nearest = difflib.get_close_matches(word.lower(), list(choices), n=1)
    return f'; try "{nearest[0]}"' if nearest else ""


def import_extra(module: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise SetupError(
            f'this needs the "{extra}" extra ({error}); in the project folder, run: pip install ".[{extra}]"'
        ) from error
