"""The setup of every command: option groups, error reporting, signals and the Dask client."""

import signal
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from io import TextIOWrapper

import click

from xspatial2d.cli.messages import format_exception
from xspatial2d.errors import InputError

_CONNECTION_TIMEOUT_SECONDS = 10
# By the shell's convention, the exit status after a signal is 128 plus its number.
_SIGTERM_EXIT_STATUS = 128 + signal.SIGTERM


@dataclass(frozen=True, kw_only=True)
class OptionGroup:
    """Parameters that a command's function receives as one argument.

    Attributes:
        name: The keyword of that argument.
        factory: Builds the argument from the value of each parameter, passed by keyword.
        parameters: Each may also belong to other groups, as `--crs` does.
    """

    name: str
    factory: Callable[..., object]
    parameters: Sequence[click.Parameter]


class Command(click.Command):
    """A command whose `params` may include groups. It reports an error without a traceback."""

    def __init__(
        self,
        name: str,
        *,
        callback: Callable[..., None],
        help: str,
        params: Sequence[click.Parameter | OptionGroup],
    ) -> None:
        self._groups = [item for item in params if isinstance(item, OptionGroup)]
        self._ungrouped = [item for item in params if not isinstance(item, OptionGroup)]
        self._function = callback
        parameters: list[click.Parameter] = []
        for item in params:
            parameters += item.parameters if isinstance(item, OptionGroup) else [item]
        super().__init__(name, params=list(dict.fromkeys(parameters)), help=help)

    def invoke(self, ctx: click.Context) -> None:
        import matplotlib

        matplotlib.use("agg")  # There may be no display.
        with _exit_on_sigterm(), _report_errors_and_warnings(self):
            arguments = _get_values(ctx, self._ungrouped)
            for group in self._groups:
                arguments[group.name] = group.factory(**_get_values(ctx, group.parameters))
            self._function(**arguments)


class CommandGroup(click.Group):
    """The top-level command. A character that the console cannot encode is printed as `?`."""

    command_class = Command

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, TextIOWrapper):
                stream.reconfigure(errors="replace")
        return super().parse_args(ctx, args)


@contextmanager
def connect_to_cluster(scheduler_address: str | None) -> Iterator[None]:
    """Compute on the Dask cluster at `scheduler_address`, or locally if there is none."""
    if not scheduler_address:
        yield
        return

    from distributed import Client
    from distributed.comm import resolve_address

    try:
        resolve_address(scheduler_address)
    except (ValueError, OSError) as error:
        raise InputError(
            f"--scheduler must be an address such as tcp://host:8786; got {scheduler_address!r} "
            f"({error})."
        ) from error
    with Client(scheduler_address, timeout=_CONNECTION_TIMEOUT_SECONDS):
        yield


def _get_values(context: click.Context, parameters: Sequence[click.Parameter]) -> dict[str, object]:
    names = [str(parameter.name) for parameter in parameters]
    return {name: context.params[name] for name in names}


@contextmanager
def _exit_on_sigterm() -> Iterator[None]:
    """Raise `SystemExit` on SIGTERM, so that the writers remove their partial output."""
    previous_handler = signal.signal(signal.SIGTERM, lambda *_: sys.exit(_SIGTERM_EXIT_STATUS))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous_handler)


@contextmanager
def _report_errors_and_warnings(command: click.Command) -> Iterator[None]:
    """Print warnings, and input and I/O errors, with their hints as options of `command`."""

    def show_warning(message: Warning | str, *_args: object, **_kwargs: object) -> None:
        click.echo(f"Warning: {format_exception(message, command)}", err=True)

    try:
        with warnings.catch_warnings():
            warnings.showwarning = show_warning
            yield
    except (InputError, OSError) as error:
        raise click.ClickException(format_exception(error, command)) from error
