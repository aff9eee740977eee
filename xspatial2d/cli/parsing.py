"""Click types and callbacks that convert the text of an option to a Python value."""

import json
import re
from collections.abc import Sequence
from itertools import chain

import click

type Scalar = int | float | str
# One value for all the responses, or values by response name.
type ByResponse = str | dict[str, str] | None

_BOOLEANS = {"true": True, "false": False}
# Text that a number would not reproduce, such as 01 or 1.10, may be a class code.
_CANONICAL_NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.0|\.\d*[1-9])?")


class CommaSeparated(click.ParamType):
    """A comma-separated list of `item_type`, converted to a tuple."""

    name = "A,B,..."

    def __init__(self, item_type: click.ParamType = click.STRING) -> None:
        self.item_type = item_type

    def convert(
        self, value: str | Sequence[str], param: click.Parameter | None, ctx: click.Context | None
    ) -> tuple[Scalar, ...]:
        texts = _split_list(value) if isinstance(value, str) else value
        return tuple(self.item_type.convert(text, param, ctx) for text in texts)


def build_list_option(
    *declarations: str,
    help: str,
    item_type: click.ParamType = click.STRING,
    default: tuple[Scalar, ...] | None = None,
    required: bool = False,
) -> click.Option:
    """Return an option that takes a comma-separated list. Repeating it concatenates the lists."""

    def concatenate_lists(
        _context: click.Context, _parameter: click.Parameter, lists: Sequence[tuple[Scalar, ...]]
    ) -> tuple[Scalar, ...] | None:
        return tuple(chain.from_iterable(lists)) if lists else default

    if default:
        help += f" [default: {','.join(map(str, default))}]"
    return click.Option(
        declarations,
        type=CommaSeparated(item_type),
        multiple=True,
        callback=concatenate_lists,
        required=required,
        help=help,
    )


def parse_nodata(
    context: click.Context, parameter: click.Parameter, texts: Sequence[str]
) -> dict[str | None, list[float]]:
    """Parse `[NAME=]A,B,...` into nodata values by covariate. The key None means all covariates."""
    nodata_values: dict[str | None, list[float]] = {}
    for text in texts:
        name, _, value_list = text.rpartition("=")
        values = CommaSeparated(click.FLOAT).convert(value_list, parameter, context)
        nodata_values.setdefault(name or None, []).extend(map(float, values))
    return nodata_values


def parse_storage_options(
    _context: click.Context, _parameter: click.Parameter, texts: Sequence[str]
) -> dict[str, str | bool]:
    """Parse `KEY=VALUE` into fsspec options. The values true and false become booleans."""
    storage_options: dict[str, str | bool] = {}
    for text in texts:
        key, _, value = text.partition("=")
        storage_options[key] = _BOOLEANS.get(value.lower(), value)
    return storage_options


def parse_by_response(
    _context: click.Context, _parameter: click.Parameter, texts: Sequence[str]
) -> ByResponse:
    """Parse one `VALUE` for all the responses, or `NAME=VALUE` for any number of them."""
    values = {}
    for text in texts:
        name, _, value = text.rpartition("=")
        values[name] = value
    if "" not in values:
        return values or None
    if len(texts) > 1:
        raise click.BadParameter("pass one value for all the responses, or NAME=VALUE for each.")
    return values[""] or None


def parse_assignments(
    _context: click.Context, _parameter: click.Parameter, texts: Sequence[str]
) -> dict[str, Scalar | list[Scalar]]:
    """Parse `NAME=A,B,...` into a list by name, or a scalar if there is a single value."""
    assignments: dict[str, Scalar | list[Scalar]] = {}
    for text in texts:
        name, _, value_list = text.partition("=")
        values = [_parse_scalar(item) for item in _split_list(value_list)]
        assignments[name] = values[0] if len(values) == 1 else values
    return assignments


def _split_list(text: str) -> list[str]:
    items = [item.strip() for item in text.split(",")]
    return [item for item in items if item]


def _parse_scalar(text: str) -> Scalar:
    return json.loads(text) if _CANONICAL_NUMBER.fullmatch(text) else text
