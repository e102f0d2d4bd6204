"""Failures that the user can act on. The command line prints them without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class CaretrailError(Exception):
    """The run cannot continue, for the reason in the message. Exit status 1."""

    exit_status = 1


class InputError(CaretrailError, ValueError):
    """The input or the settings are invalid. Exit status 2.

    Attributes
    ----------
    faults
        One message for each problem that was found.
    """

    exit_status = 2

    def __init__(self, *messages: str) -> None:
        super().__init__(*messages)
        self.faults = list(messages)

    def __str__(self) -> str:
        if len(self.faults) == 1:
            return self.faults[0]
        return f"{len(self.faults)} errors:" + "".join(f"\n- {message}" for message in self.faults)


def raise_input_errors(messages: list[str], error_class: type[InputError] = InputError) -> None:
    """Raise any `messages` as one error, so that the user can correct them all at once."""
    if messages:
        raise error_class(*dict.fromkeys(messages))


def suggest_name(name: str, known_names: Iterable[str]) -> str:
    """Return a sentence that suggests the closest known name, after a space, or an empty string."""
    names_by_lower = {known_name.lower(): known_name for known_name in known_names}
    matches = get_close_matches(name.lower(), names_by_lower, n=1)
    return f" Did you mean {names_by_lower[matches[0]]!r}?" if matches else ""


def format_setting(name: str) -> str:
    """Return the setting's key and its flag, for messages."""
    return f"{name} (--{name.replace('_', '-')})"
