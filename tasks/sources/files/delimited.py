"""CSV and TSV, with any separator and with rows of uneven length."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import chardet
import numpy as np
import pyarrow as pa
import pyarrow.csv as arrow_csv

from storage.errors import DataError
from tasks.sources.files import limits
from tasks.sources.files.sheet import Body, Row, excerpt, pad

# A tie goes to the earlier one, since commas also stand inside numbers and text.
SEPARATORS = "\t;|,"
SAMPLE_BYTES = 8192
QUOTED = rb'"[^"]*"'
ENCODING_ADVICE = "save it as UTF-8, or name its encoding in files.encodings (cp949 is Korean, cp932 Japanese)"

# A news file may carry whole articles beside its headlines.
csv.field_size_limit(limits.MAX_FILE_BYTES)


def to_utf8(content: bytes, encodings: Sequence[str]) -> bytes:
    """Text in Unicode or one of `encodings`, as UTF-8 with no byte-order mark."""
    if content.isascii():
        return content
    allowed = [*encodings, "utf-8", "utf-8-sig", "utf-16"]
    try:
        found = chardet.detect(
            content, include_encodings=allowed, no_match_encoding=allowed[0], max_bytes=len(content), compat_names=False
        )
        return content.decode(str(found["encoding"])).encode()
    except (ValueError, LookupError) as error:
        known = ", ".join(["UTF-8", "UTF-16", *encodings])
        raise DataError(f"it is not text in any of {known}: {ENCODING_ADVICE}.") from error


class DelimitedSheet:
    name = ""

    def __init__(self, content: bytes, size: int) -> None:
        self.content, self.size = content, size
        if re.match(rb"\s*<(!doctype|html|table|\?xml|meta|head)", self.content, re.I):
            raise DataError("it is a web page, not a table: open it in a spreadsheet and save it as CSV or xlsx.")
        sample = re.sub(QUOTED, b'"', self.content[:SAMPLE_BYTES])
        self.separator = _find_separator(sample)
        mark = self.separator.encode()
        if len(content) > size:
            limits.check_unpacked(content.count(mark) * limits.CELL_BYTES, size, limits.MAX_TABLE_BYTES)
        if mark + b' "' in sample:
            # Arrow honours a quote only at the very start of a cell.
            self.content = re.sub(b'(%b)|(%b) +(?=")' % (QUOTED, re.escape(mark)), rb"\1\2", self.content)

    def rows(self) -> Iterator[Row]:
        for row in self._reader():
            limits.check_table(1, len(row), self.size)
            yield [cell.strip() for cell in row]

    def body(self, start: int, width: int) -> Body:
        # Counting takes time, and a small file can't have too many.
        if len(self.content) * width * limits.CELL_BYTES > limits.ALWAYS_ALLOWED_BYTES:
            limits.check_table(max(map(self.content.count, (b"\n", b"\r"))), width, self.size)
        reader = self._reader()
        for _ in islice(reader, start):
            pass
        lines_above = reader.line_num
        if next(reader, None) is None:
            return Body([pa.array([], pa.string())] * width, start)
        columns, uneven = self._parse(lines_above, width)
        if b'"' in self.content and lines_above + len(columns[0]) + len(uneven) < len(self.content.splitlines()):
            self._check_quotes()
        return self._with_uneven_rows(columns, uneven, start) if uneven else Body(columns, start)

    def _reader(self, strict: bool = False) -> Any:
        lines = io.TextIOWrapper(io.BytesIO(self.content), encoding="utf-8", newline="")
        return csv.reader(lines, delimiter=self.separator, strict=strict)

    def _parse(self, lines_above: int, width: int) -> tuple[list[pa.Array], dict[int, str]]:
        """The rows of exactly `width` cells as columns, and the others' text by position."""
        uneven: dict[int, str] = {}
        most_uneven = limits.unpacked_limit(self.size, limits.MAX_FILE_BYTES) // limits.UNEVEN_ROW_BYTES

        def set_aside(row: arrow_csv.InvalidRow) -> str:
            uneven[row.number - lines_above - 1] = row.text
            return "skip" if len(uneven) <= most_uneven else "error"

        names = [str(column) for column in range(width)]
        try:
            table = arrow_csv.read_csv(
                pa.BufferReader(self.content),
                arrow_csv.ReadOptions(
                    column_names=names, skip_rows=lines_above, use_threads=False, block_size=len(self.content) + 1
                ),
                arrow_csv.ParseOptions(
                    delimiter=self.separator,
                    newlines_in_values=True,
                    ignore_empty_lines=False,
                    invalid_row_handler=set_aside,
                ),
                arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
            )
        finally:
            advice = "give each row as many cells as the header"
            limits.check_limit("it", len(uneven), most_uneven, "or more rows of uneven length", advice)
        return [col.chunk(0) if col.num_chunks == 1 else col.combine_chunks() for col in table.columns], uneven

    def _check_quotes(self) -> None:
        """Refuses a stray quote, which would swallow the rows after it. A quoted cell may span lines."""
        reader, line = self._reader(strict=True), 0
        try:
            for _ in reader:
                line = reader.line_num
        except csv.Error as error:
            raise DataError(f"line {line + 1} has a stray quote ({error}): correct that line.") from error

    def _with_uneven_rows(self, columns: list[pa.Array], uneven: dict[int, str], start: int) -> Body:
        width, total = len(columns), len(columns[0]) + len(uneven)
        rows, broken = [], {}
        for position, text in uneven.items():
            row = next(csv.reader([text], delimiter=self.separator), [])
            if any(cell.strip() for cell in row[width:]):
                broken[position] = f"more cells than the header, so a separator lacks its quotes: {excerpt(text)}"
            elif len(row) < width and position == total - 1 and not self.content.endswith((b"\n", b"\r")):
                broken[position] = f"the file ends in the middle of a row: {excerpt(text)}"
            rows.append(pad([] if position in broken else row, width))
        positions = np.fromiter(uneven, int)
        order = np.argsort(np.concatenate([np.delete(np.arange(total), positions), positions]))
        added = [pa.array(cells, pa.string()) for cells in zip(*rows, strict=True)]
        return Body([pa.concat_arrays(pair).take(order) for pair in zip(columns, added, strict=True)], start, broken)


def _find_separator(sample: bytes) -> str:
    """The separator that is on the most lines."""
    present = [mark for mark in SEPARATORS.encode() if mark in sample] or [ord(",")]
    lines = sample.splitlines() if len(present) > 1 else []
    return chr(max(present, key=lambda mark: sum(mark in line for line in lines)))
