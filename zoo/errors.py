"""The exception for invalid user input, and the formatting of its messages for the command line."""

import re

_OPTION_PATTERN = re.compile(r'`(\w+)=(?:True|"([^"`]*)")?`')


class InputError(ValueError):
    """Invalid input. The message names the file or parameter, the offending value and the fix."""


def format_for_command_line(message: str) -> str:
    """Return `message` with Python options (`genes=`, `log="truth"`, `any_platform=True`) as command-line flags."""
    return _OPTION_PATTERN.sub(lambda match: f"--{match[1].replace('_', '-')} {match[2] or ''}".rstrip(), message)
