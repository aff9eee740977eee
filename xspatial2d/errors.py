"""Exceptions and warnings whose messages carry structured hints.

A message is a string, or a template string that interpolates `Option` hints. Python shows a hint
as a keyword argument, and the command line formats the same hint as one of its options.

>>> error = InputError(t"The file exists. Pass {Option('overwrite', True)}.")
>>> str(error), error.hints[0].name
('The file exists. Pass overwrite=True.', 'overwrite')
"""

import json
import sys
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, replace
from pathlib import Path
from string.templatelib import Template, convert
from typing import Self

_PACKAGE_DIRECTORY = str(Path(__file__).parent)


@dataclass(frozen=True)
class Option:
    """A keyword argument that a message mentions, usually as the fix.

    Attributes:
        name: The keyword, as in Python.
        value: The value to pass. `...`, also inside a dict, stands for one that the user chooses.
        python: The text to show in Python, if the fix is not simply `name=value` there.
    """

    name: str
    value: object = ...
    _: KW_ONLY
    python: str | None = None

    def __str__(self) -> str:
        if self.python is not None:
            return self.python
        return f"{self.name}={'' if self.value is ... else _format_literal(self.value)}"


type Message = str | Template


class HintedException(Exception):  # noqa: N818  (a base of warnings too)
    """An exception whose `args` are the parts of its message: text and `Option` hints."""

    def __init__(self, *parts: Message | Option) -> None:
        # `OSError.__init__` would take the parts for errno, strerror and filename.
        super().__init__()
        self.args = tuple(_flatten_parts(parts))

    @property
    def hints(self) -> list[Option]:
        """The options that the message mentions."""
        return [part for part in self.args if isinstance(part, Option)]

    def format_message(self, format_option: Callable[[Option], str]) -> str:
        """Return the message, with each hint written by `format_option`."""
        parts = (format_option(part) if isinstance(part, Option) else part for part in self.args)
        return "".join(parts)

    def prefix_options(self, prefix: str, names: Collection[str]) -> Self:
        """Return a copy in which the hints called `names` have `prefix` before their name."""
        parts = [
            replace(part, name=prefix + part.name)
            if isinstance(part, Option) and part.name in names
            else part
            for part in self.args
        ]
        return type(self)(*parts)

    def __str__(self) -> str:
        return self.format_message(str)


class InputError(HintedException, ValueError):
    """Invalid data or arguments. The message names the cause and a fix."""


class OutputExistsError(InputError, FileExistsError):
    """A write would replace a file that the user has not agreed to overwrite."""


class TooFewBlocksError(InputError):
    """The samples occupy too few locations or spatial blocks to be split or resampled."""


class StorageError(HintedException, OSError):
    """A remote filesystem rejected a request or could not be reached."""


class InputWarning(HintedException, UserWarning):
    """A problem in the data or arguments that does not prevent a result."""


def warn(message: Message) -> None:
    """Issue an `InputWarning`, attributed to the first caller outside this package."""
    warnings.warn(InputWarning(message), skip_file_prefixes=(_PACKAGE_DIRECTORY,))


def make_printable(text: str) -> str:
    """Replace the characters that the encoding of `sys.stdout` lacks."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    return text.encode(encoding, "replace").decode(encoding)


def format_list(values: Iterable[object], max_count: int = 12, *, quoted: bool = True) -> str:
    """Format up to `max_count` values for a message.

    >>> format_list(["pH", 2, 3, 4], max_count=2)
    "'pH', 2 and 2 more"
    """
    texts = [
        repr(str(value)) if quoted and isinstance(value, str) else str(value) for value in values
    ]
    remainder = f" and {len(texts) - max_count} more" if len(texts) > max_count else ""
    return ", ".join(texts[:max_count]) + remainder


def _flatten_parts(parts: Iterable[object]) -> Iterator[str | Option]:
    """Yield text and hints. A template or an exception inside a template keeps its hints."""
    for part in parts:
        if isinstance(part, Template):
            for item in part:
                if isinstance(item, str):
                    yield item
                elif isinstance(item.value, Option | Template | HintedException):
                    yield from _flatten_parts([item.value])
                else:
                    yield format(convert(item.value, item.conversion), item.format_spec)
        elif isinstance(part, HintedException):
            yield from part.args
        else:
            yield part if isinstance(part, Option) else str(part)


def _format_literal(value: object) -> str:
    if value is ...:
        return "..."
    if isinstance(value, str):
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, Mapping):
        pairs = (f"{_format_literal(key)}: {_format_literal(item)}" for key, item in value.items())
        return f"{{{', '.join(pairs)}}}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_format_literal, value))}]"
    return str(value)
