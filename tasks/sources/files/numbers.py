"""Reads columns of numbers, with one decimal mark for the whole table."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from storage.errors import DataError
from tasks.arrays.grid import Array
from tasks.sources.files.sheet import as_text

MARKS = {"point": ".", "comma": ","}
OTHER_MARK = {".": ",", ",": "."}
POWERS = {
    **{"k": 3, "m": 6, "b": 9, "bn": 9, "t": 12},
    **{"천": 3, "만": 4, "백만": 6, "억": 8},
    **{"千": 3, "万": 4, "百万": 6, "億": 8},
}
BLANKS = pa.array(["", "-", "--", "---", "—", "–", "－", ".", "null", "none", "nan", "na", "n/a", "#n/a", "<na>"])
# Korean and Japanese encodings keep their currency's sign where ASCII has the backslash.
CURRENCY = r"(?:[a-z]{0,2}\$|[¥₩€£₹\\원円주株]|usd|krw|jpy|eur|gbp|inr|rs\.?)?"
NUMBER = re.compile(
    rf"(?P<sign>[-+(]?){CURRENCY}(?P<inner_sign>-?)(?P<digits>[.,]?\d[\d.,]*)(?:e(?P<power>[-+]?\d{{1,3}}))?"
    rf"(?P<suffix>{'|'.join(POWERS)})?{CURRENCY}(?P<last_sign>-?)\)?"
)
# Digits that can be read with each decimal mark; the other mark may group them in threes, or as India does.
READABLE = {
    mark: re.compile(rf"(\d*|[1-9]\d{{0,2}}(\{group}\d\d\d?)*\{group}\d\d\d)(\{mark}\d*)?")
    for mark, group in OTHER_MARK.items()
}
PLAIN = {".": r"^-?\d+(\.\d+)?$", ",": r"^-?\d+$"}
RATIO = re.compile(r"^(\d+\.?\d*)[ -]?(?::|/|for)[ -]?(\d+\.?\d*)$")
SAMPLE_ROWS = 5


def read_numbers(cells: pa.Array, mark: str) -> tuple[Array, Array]:
    """The column's values, with NaN for none, and the positions of the cells that hold something else."""
    if mark == "." or not is_text(cells):
        with suppress(pa.ArrowInvalid):
            values = cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
            infinite = np.flatnonzero(np.isinf(values))
            return np.where(np.isinf(values), np.nan, values) if len(infinite) else values, infinite
    cells = as_text(cells)
    is_plain = pc.match_substring_regex(cells, PLAIN[mark])
    values = pc.if_else(is_plain, cells, None).cast(pa.float64()).to_numpy(zero_copy_only=False, writable=True)
    is_blank = pc.is_in(pc.ascii_lower(cells), BLANKS)
    rows = pc.indices_nonzero(pc.invert(pc.or_(is_plain, is_blank))).to_numpy()
    distinct = cells.take(rows).dictionary_encode()
    read = np.array([read_number(cell, mark) for cell in distinct.dictionary.to_pylist()], float)
    values[rows] = read[distinct.indices.to_numpy()]
    return values, rows[np.isnan(values[rows])]


def read_ratios(cells: pa.Array, mark: str) -> Array:
    """Numbers that may end in a percent sign, or be written as 3:2 or 3/2. NaN where a cell is none."""
    if not is_text(cells):
        return read_numbers(cells, mark)[0]
    text = pc.utf8_rtrim(as_text(cells), "% ")
    values = np.array(read_numbers(text, mark)[0])
    for row in pc.indices_nonzero(pc.match_substring_regex(text, RATIO.pattern)).to_pylist():
        new, old = map(float, RATIO.findall(text[row].as_py())[0])
        values[row] = new / old if old else np.nan
    return values


@lru_cache(maxsize=1 << 16)
def read_number(cell: str, mark: str = ".") -> float | None:
    """The cell's value, or None. `mark` decides only where it can be read both ways."""
    found = _split(cell)
    marks = _possible_marks(found["digits"]) if found else ""
    if not found or not marks:
        return None
    mark = mark if mark in marks else marks
    digits = found["digits"].replace(OTHER_MARK[mark], "").replace(mark, ".")
    value = float(f"{digits}e{int(found['power'] or 0) + POWERS.get(found['suffix'], 0)}")
    is_negative = found["sign"] in ("-", "(") or found["inner_sign"] or found["last_sign"]
    return None if np.isinf(value) else -value if is_negative else value


def shown_decimal_mark(prices: list[pa.Array]) -> str | None:
    """The mark that the prices themselves show. It is "" if none has a mark, and None if they leave it in doubt."""
    prices = list(filter(is_text, prices))
    if shown := _vote(cell for cells in prices for cell in cells.slice(0, SAMPLE_ROWS).to_pylist()):
        return shown
    marked = [cell for cells in prices for cell in _with_marks(cells)]
    return (_vote(marked) or None) if marked else ""


def find_decimal_mark(prices: list[pa.Array], others: list[pa.Array], setting: str, customary: str) -> str:
    """The mark that the numbers show, else the setting's, else the one that is `customary` for such a file."""
    if (shown := shown_decimal_mark(prices)) is not None:
        return shown or "."
    prices, others = ([cells for cells in group if is_text(cells)] for group in (prices, others))
    shown = _vote(cell.rstrip("% ") for cells in others for cell in _with_marks(cells))
    if mark := shown or MARKS.get(setting) or _grouping_shown(prices) or customary:
        return mark
    marked = (cell for cells in prices for cell in _with_marks(cells))
    doubtful = next((cell for cell in marked if read_number(cell, ".") != read_number(cell, ",")), None)
    if doubtful is None:
        return "."
    raise DataError(
        f"{doubtful!r} could be {read_number(doubtful, '.'):g} or {read_number(doubtful, ','):g}, and no other "
        "number shows the decimal mark: set files.decimal_mark to point or comma."
    )


def is_text(cells: pa.Array) -> bool:
    return not (pa.types.is_floating(cells.type) or pa.types.is_integer(cells.type) or pa.types.is_decimal(cells.type))


def _split(cell: str) -> re.Match[str] | None:
    if found := NUMBER.fullmatch(cell):
        return found
    text = unicodedata.normalize("NFKC", cell).lower().replace("−", "-")
    return NUMBER.fullmatch(re.sub(r"^=|[\"'’]|(?<!\d)\s|\s(?!\d)|\s(?=\d{3}(?!\d))", "", text))


def _possible_marks(digits: str) -> str:
    return "".join(mark for mark, pattern in READABLE.items() if pattern.fullmatch(digits))


@lru_cache(maxsize=1 << 16)
def _marks_of(cell: str) -> str:
    return _possible_marks(found["digits"]) if (found := _split(cell)) else ""


def _vote(cells: Iterable[str | None]) -> str:
    votes = Counter(_marks_of(cell) for cell in cells if cell)
    return "" if votes["."] == votes[","] else max(".,", key=votes.__getitem__)


def _with_marks(cells: pa.Array) -> list[str]:
    cells = cells if pa.types.is_string(cells.type) else as_text(cells)
    has_mark = pc.or_(pc.match_substring(cells, "."), pc.match_substring(cells, ","))
    return list(pc.unique(cells.filter(has_mark)).to_pylist())


def _grouping_shown(columns: list[pa.Array]) -> str:
    """The decimal mark that 980 above 1,020 implies: whoever drops the zeros of 980.000 would write 1.02.

    Both must be in one column, since a volume of 980 says nothing of a price of 12.340.
    """
    with_short = [
        cells for cells in columns if pc.any(pc.match_substring_regex(as_text(cells), r"^[1-9]\d\d$")).as_py()
    ]
    marked = (cell for cells in with_short for cell in _with_marks(cells))
    ends_in_zero = {found[1] for cell in marked if (found := re.search(r"\d([.,])\d\d0$", cell))}
    return OTHER_MARK[ends_in_zero.pop()] if len(ends_in_zero) == 1 else ""
