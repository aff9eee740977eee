"""Dates as text, datetimes or cftime objects. An ambiguous order of day and month is an error."""

import re
from collections.abc import Collection
from datetime import date
from typing import NamedTuple

import numpy as np
import pandas as pd

from xspatial2d.arrays import Array
from xspatial2d.errors import InputError, format_list

_TIME = r"(?P<time>(T|,? )\d{1,2}(:?\d\d.*| ?[ap]m)?)?"
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = r"\d{1,2}(st|nd|rd|th)?"
_YEAR_FIRST = re.compile(
    rf"(?P<year>\d{{4}})(?P<separator>[-/.])(?P<month>\d\d?)(?P=separator)(?P<day>\d\d?){_TIME}",
    re.I,
)
_COMPACT = re.compile(
    r"(?P<year>(19|20)\d\d)(?P<month>0[1-9]|1[0-2])(?P<day>0[1-9]|[12]\d|3[01])"
    r"(\.0|(?P<time>T\d\d.*))?"
)
_NAMED_MONTH = re.compile(
    rf"([a-z]{{3,9}},? )?({_DAY}\.?[-/ ]?{_MONTH},?[-/ ]?(\d\d){{1,2}}"
    rf"|{_MONTH}[-/ ]{_DAY},?[-/ ](\d\d){{1,2}}|\d{{4}}[-/ ]{_MONTH}[-/ ]{_DAY}){_TIME}",
    re.I,
)
# Legend codes such as 1.1.10 are not dates.
_UNORDERED = re.compile(
    rf"(?P<date>\d\d?[-/]\d\d?[-/](\d\d){{1,2}}|\d\d?\. ?\d\d?\. ?\d{{4}}|\d\d\.\d\d\.\d\d){_TIME}",
    re.I,
)
# Dates in other languages are recognised, so that they raise an error and do not become classes.
_OTHER_LANGUAGE = re.compile(
    rf"(\d\d?\.?[-/ ](de )?[^\W\d]{{3,}}\.?[-/ ](de )?(19|20)\d\d|\d\d-[^\W\d]{{3}}-\d\d){_TIME}"
    r"|\d{4} ?[年년] ?\d\d? ?[月월] ?\d\d? ?[日일]"
)
_ORDERS = ("%d %m %Y", "%m %d %Y")
_SHORT_YEAR_ORDERS = ("%d %m %y", "%m %d %y", "%y %m %d")
DATE_EPOCH = np.datetime64("2000-01-01")
_SECONDS_PER_DAY = 86_400
_MONTHS_PER_YEAR = 12


class DateFields(NamedTuple):
    """A time in UTC. Unlike a datetime, it can be 30 February of a 360-day calendar."""

    year: int
    month: int
    day: int
    seconds: float


def is_date(text: str) -> bool:
    """Return whether `text` has the form of a complete date, valid or not."""
    patterns = (_YEAR_FIRST, _NAMED_MONTH, _UNORDERED, _OTHER_LANGUAGE)
    return any(pattern.fullmatch(text) for pattern in patterns)


def is_compact_date(value: object) -> bool:
    """Return whether `value` is a date without separators, such as 20240131."""
    return _COMPACT.fullmatch(str(value)) is not None


def parse_dates(column: pd.Series, *, any_calendar: bool = False) -> list[DateFields | None]:
    """Return the date in each row of `column`, or None where it is NA.

    With `any_calendar`, 29 and 30 February are valid in every year.

    >>> parse_dates(pd.Series(["5 Mar 2024", "2024-03-05T01:00+01:00"])) == [(2024, 3, 5, 0)] * 2
    True
    """
    codes, values = pd.factorize(column)
    texts = [" ".join(str(value).split()) for value in values]
    iso_texts = _resolve_order(texts, column.name)
    if iso_texts:
        _check_not_partly_converted(values, iso_texts, column.name)
    dates = [_parse_date(iso_texts.get(text, text), any_calendar=any_calendar) for text in texts]
    invalid_codes = [code for code, fields in enumerate(dates) if fields is None]
    if invalid_codes:
        cells = column[np.isin(codes, invalid_codes)]
        examples = [f"{str(cell)!r} in row {row}" for row, cell in cells.items()]
        raise InputError(
            f"Column {column.name!r} must hold complete dates such as 2020-01-31, but has "
            f"{format_list(examples, 5, quoted=False)}."
        )
    return [dates[code] if code >= 0 else None for code in codes]


def count_days(dates: Collection[DateFields | None]) -> Array:
    """Return the days from 2000-01-01 to each of `dates`, with NaN for None."""
    days = np.full(len(dates), np.nan)
    for index, fields in enumerate(dates):
        if fields is not None:
            month_start = np.datetime64(f"{fields.year:04}-{fields.month:02}-01")
            day_count = (month_start - DATE_EPOCH).astype(int) + fields.day - 1
            days[index] = day_count + fields.seconds / _SECONDS_PER_DAY
    return days


def _parse_date(text: str, *, any_calendar: bool) -> DateFields | None:
    match = _YEAR_FIRST.fullmatch(text) or _COMPACT.fullmatch(text)
    extra_days = 0
    if match:
        month = int(match["month"])
        day = int(match["day"])
        if any_calendar and month == 2 and day in (29, 30):
            extra_days = day - 28
        text = f"{match['year']}-{month:02}-{day - extra_days:02}{match['time'] or ''}"
    elif not _NAMED_MONTH.fullmatch(text):
        return None
    # dateutil reads "GMT+1" with the POSIX sign, as one hour behind UTC.
    text = re.sub(r" ?(GMT|UTC)(?=[+-]\d)", " ", text)
    try:
        timestamp = pd.Timestamp(text)
    except ValueError:
        return None
    time_of_day = timestamp.tz_localize(None) - timestamp.tz_localize(None).normalize()
    seconds = (time_of_day - (timestamp.utcoffset() or pd.Timedelta(0))).total_seconds()
    if 0 <= seconds < _SECONDS_PER_DAY:
        return DateFields(timestamp.year, timestamp.month, timestamp.day + extra_days, seconds)
    utc = (timestamp + pd.Timedelta(days=extra_days)).tz_convert(None)
    return DateFields(utc.year, utc.month, utc.day, seconds % _SECONDS_PER_DAY)


def _resolve_order(texts: list[str], name: object) -> dict[str, str]:
    """Map each text such as 31/01/2024 to ISO 8601, by the only order that fits all of them."""
    matches = [match for match in map(_UNORDERED.fullmatch, texts) if match]
    if not matches:
        return {}
    fields = pd.Series([re.sub(r"\D+", " ", match["date"]) for match in matches])
    has_long_years = fields.str.contains(r"\d{4}").any()
    candidates = [
        pd.to_datetime(fields, format=order, errors="coerce")
        for order in (_ORDERS if has_long_years else _SHORT_YEAR_ORDERS)
    ]
    valid = [dates for dates in candidates if dates.notna().all()]
    if not valid:
        examples = dict.fromkeys(matches[dates.isna().argmax()][0] for dates in candidates)
        raise InputError(
            f"No single order of day, month and year fits all dates in column {name!r}: see "
            f"{format_list(examples)}. Write them as YYYY-MM-DD."
        )
    for alternative in valid[1:]:
        if not alternative.equals(valid[0]):
            index = (alternative != valid[0]).argmax()
            raise InputError(
                f"Column {name!r} has ambiguous dates: {matches[index][0]!r} could be "
                f"{valid[0][index]:%Y-%m-%d} or {alternative[index]:%Y-%m-%d}. Write them as "
                "YYYY-MM-DD: in a spreadsheet, set that date format before saving."
            )
    return {
        match[0]: f"{day:%Y-%m-%d}{match['time'] or ''}"
        for match, day in zip(matches, valid[0], strict=True)
    }


def _check_not_partly_converted(values: pd.Index, iso_texts: dict[str, str], name: object) -> None:
    """Raise `InputError` if `values` mix text dates with date cells that may be swapped.

    A spreadsheet of another locale swaps day and month where it can, and leaves the rest as text.
    """
    converted = [value for value in values if isinstance(value, date)]
    if converted and all(value.day <= _MONTHS_PER_YEAR for value in converted):
        raise InputError(
            f"Column {name!r} mixes date cells, such as {converted[0]:%Y-%m-%d}, with text such as "
            f"{next(iter(iso_texts))!r}, so a spreadsheet may have swapped day and month in the "
            "date cells. Check them, and write all dates as YYYY-MM-DD."
        )
