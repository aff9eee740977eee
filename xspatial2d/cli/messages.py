"""Formatting of errors and warnings, with their hints as the options of the running command."""

import shlex
from collections.abc import Mapping
from functools import partial

import click

from xspatial2d.errors import HintedException, Option

_PLACEHOLDER = "VALUE"


def format_exception(exception: object, command: click.Command) -> str:
    """Return the message of an error or a warning, with its hints as options of `command`."""
    if isinstance(exception, HintedException):
        return exception.format_message(partial(format_hint, command=command))
    return str(exception)


def format_hint(hint: Option, command: click.Command) -> str:
    """Return `hint` as shell-quoted arguments of `command`, or else in its Python form.

    A hint corresponds to the option whose parameter name is the hint's keyword.

    >>> command = click.Command("map", params=[click.Option(["--seed", "random_state"])])
    >>> format_hint(Option("random_state", 1), command), format_hint(Option("chunks", 1), command)
    ('--seed 1', 'chunks=1')
    """
    option = _find_option(command, hint.name)
    if option is None or not _accepts_value(option, hint.value):
        return str(hint)
    return shlex.join(_build_arguments(option, hint.value))


def _find_option(command: click.Command, name: str) -> click.Option | None:
    for parameter in command.params:
        if isinstance(parameter, click.Option) and parameter.name == name:
            return parameter
    return None


def _accepts_value(option: click.Option, value: object) -> bool:
    """Return whether `option` can express `value`. A flag expresses only the value that it sets."""
    if value is ...:
        return True
    if option.is_bool_flag:
        return value is True
    if option.is_flag:
        return value == option.flag_value
    return value is not None


def _build_arguments(option: click.Option, value: object) -> list[str]:
    """Return the arguments that set `option` to `value`. A mapping repeats it for each key."""
    flag = option.opts[0]
    if option.is_flag or value is ...:
        return [flag]
    if not isinstance(value, Mapping):
        return [flag, _format_value(value)]
    arguments = []
    for key, item in value.items():
        pair = [_format_value(key), _format_value(item)]
        arguments += [flag, *pair] if option.nargs == len(pair) else [flag, "=".join(pair)]
    return arguments


def _format_value(value: object) -> str:
    if value is ...:
        return _PLACEHOLDER
    if isinstance(value, list | tuple):
        return ",".join(map(_format_value, value))
    if isinstance(value, float):
        return str(value).removesuffix(".0")
    return str(value)
