"""Class labels: their canonical form, and matching them to the labels that a model knows."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from datetime import datetime

import numpy as np
import pandas as pd

from xspatial2d.errors import format_list, warn
from xspatial2d.samples.column_types import (
    ALL_MARKERS,
    MISSING_MARKERS,
    is_interval,
    normalise_text,
    parse_booleans,
)

type Label = bool | int | float | str

# The key in `DataFrame.attrs` of {column: the text of its rows, one per line}.
TYPED_TEXT = "typed_text"
# Shorter labels may be codes in which case matters, such as the soil codes Ba and BA.
_MIN_WORD_LENGTH = 4
# These are often typed for a missing value, but can be labels.
_PLACEHOLDERS = frozenset({"NA", "na", "n.a.", "N.A.", "-", "--", "–", "—", "?", "."})


def format_label(value: object) -> str:
    """Return the text of a cell, so that 10, 10.0 and "10 " are one label."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    if isinstance(value, datetime):
        return str(value).removesuffix(" 00:00:00")
    return normalise_text(str(value))


def parse_labels(column: pd.Series, *, keep_text: bool = False) -> pd.Series:
    """Return the label in each row of `column`, or None where it is missing.

    Labels are booleans or numbers if all of them convert without loss, unless `keep_text` is set.

    >>> parse_labels(pd.Series(["10", "20.0", "NA"])).tolist()
    [10, 20, None]
    >>> parse_labels(pd.Series(["1.1", "1.10", "None"])).tolist()
    ['1.1', '1.10', 'None']
    """
    codes, values = pd.factorize(column)
    texts = [format_label(value) for value in values]
    labels: Mapping[str, Label] = parse_booleans(texts) or _parse_numeric_labels(texts)
    if keep_text or not labels:
        labels = {text: text for text in texts if text not in MISSING_MARKERS}
    by_code = np.array([*map(labels.get, texts), None], object)
    return pd.Series(by_code[codes], column.index, object, column.name)


def _parse_numeric_labels(texts: Iterable[str]) -> dict[str, Label]:
    labels: dict[str, Label] = {}
    for text in set(texts) - ALL_MARKERS:
        if re.fullmatch(r"-?(0|[1-9]\d*)(\.0)?", text):
            labels[text] = int(text.removesuffix(".0"))
        elif re.fullmatch(r"-?\d+\.\d+", text) and str(float(text)) == text:
            labels[text] = float(text)
        else:
            return {}
    return labels


def merge_spellings(labels: pd.Series) -> pd.Series:
    """Give each word or interval its most frequent spelling, and warn of ambiguous labels."""
    counts = Counter(label for label in labels if isinstance(label, str))
    groups = defaultdict(list)
    for label in sorted(counts, key=lambda label: (-counts[label], label)):
        groups[_fold_spelling(label)].append(label)
    replacements: dict[str, str] = {}
    ambiguous = []
    for spellings in groups.values():
        if all(map(_has_free_spelling, spellings)):
            replacements |= dict.fromkeys(spellings, spellings[0])
        elif len(spellings) > 1:
            ambiguous += spellings
    if ambiguous:
        warn(
            f"Column {labels.name!r} has labels that differ only in letter case, and are kept as "
            f"separate classes: {format_list(ambiguous)}. If they are one class, use one spelling."
        )
    # Among codes such as EU and AS, NA is a code too.
    are_codes = all(re.fullmatch("[A-Z]{2,3}", label) for label in counts)
    placeholders = sorted(_PLACEHOLDERS & counts.keys())
    if placeholders and not are_codes:
        warn(
            f"Column {labels.name!r} has {format_list(placeholders)} in rows "
            f"{format_list(labels.index[labels.isin(placeholders)], 5)}, which is kept as a "
            "class. If it marks a missing value, leave those cells blank."
        )
    merged = [replacements.get(label, label) for label in labels]
    return pd.Series(merged, labels.index, object, labels.name)


def _fold_spelling(label: str) -> str:
    """Drop the letter case and, in an interval, the spaces and the form of the dash."""
    if is_interval(label):
        label = re.sub("[–—]| to ", "-", label).replace(" ", "")
    return label.casefold()


def _has_free_spelling(label: str) -> bool:
    """Return whether what `_fold_spelling` drops from `label` is only a style of writing."""
    if label.casefold() in ("yes", "no") or is_interval(label):
        return True
    words = re.findall(r"[^\W\d_]+", label)
    has_long_word = any(len(word) >= _MIN_WORD_LENGTH for word in words)
    return has_long_word and all(
        word.islower() or word.isupper() or word.istitle() for word in words
    )


def match_labels(labels: pd.Series, known_labels: Sequence[Hashable]) -> pd.Series:
    """Replace each of the parsed `labels` with its match in `known_labels`, if there is one.

    >>> match_labels(pd.Series(["SAND", 1001, "peat"]), ["sand", "01001"]).tolist()
    ['sand', '01001', 'peat']
    """
    exact = {format_label(label): label for label in known_labels}
    similar = defaultdict(list)
    for text, label in exact.items():
        similar[_get_similarity_key(text)].append(label)
    texts = {label: format_label(label) for label in labels.dropna().unique()}
    present = set(texts.values())
    matches = {}
    for label, text in texts.items():
        candidates = similar[_get_similarity_key(text)]
        # A column that has both Ba and BA distinguishes them.
        is_distinct = not _has_free_spelling(text) and not present.isdisjoint(map(str, candidates))
        if text in exact:
            matches[label] = exact[text]
        elif len(candidates) == 1 and not is_distinct:
            matches[label] = candidates[0]
    matched = [matches.get(label, label) for label in labels]
    return pd.Series(matched, labels.index, object, labels.name)


def _get_similarity_key(text: str) -> str:
    """Drop what a spreadsheet or a typist may change: case, leading zeros and boolean words."""
    booleans = parse_booleans([text])
    if booleans:
        return "1" if booleans[text] else "0"
    return str(int(text)) if text.isdecimal() else _fold_spelling(text)
