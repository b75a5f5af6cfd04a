"""Parquet, Feather and JSON: files that name their columns, and give their values types."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import feather

from storage.errors import DataError
from tasks.sources.files import limits
from tasks.sources.files.dates import is_date
from tasks.sources.files.sheet import Body, Row, Sheet, as_text, cell_text, excerpt
from tasks.sources.files.tickers import TICKER_LIKE
from tasks.sources.files.vocabulary import recognise

LZ4_FRAME, ZSTD_FRAME = 0x184D2204, 0xFD2FB528
# A longer "length" is a value that stands before a frame's mark by chance.
LONGEST_BUFFER = 2**40
BATCH_BYTES = 200_000_000
WHITESPACE = re.compile(r"\s*")

Columns = dict[str, list[Any]]


@dataclass(frozen=True)
class ColumnarSheet:
    table: pa.Table
    name: str = ""
    separator = ""

    def rows(self) -> Iterator[Row]:
        yield [name.strip() for name in self.table.column_names]
        for batch in self.table.to_batches(max_chunksize=limits.MAX_HEADER_ROW):
            yield from map(list, zip(*(as_text(column).to_pylist() for column in batch.columns), strict=True))

    def body(self, start: int, width: int) -> Body:
        return Body([_decoded(column).combine_chunks() for column in self.table.slice(start - 1).columns], start - 1)


def open_parquet(content: bytes, size: int) -> list[Sheet]:
    metadata = pq.read_metadata(pa.BufferReader(content))
    groups = [metadata.row_group(number) for number in range(metadata.num_row_groups)]
    limits.check_table(sum(group.num_rows for group in groups), metadata.num_columns, size)
    chunks = [[group.column(number) for group in groups] for number in range(metadata.num_columns)]
    unpacked = sum(
        max(chunk.total_uncompressed_size, chunk.num_values * max(limits.CELL_BYTES, column.length))
        for column, own in zip(metadata.schema, chunks, strict=True)
        for chunk in own
    )
    limits.check_unpacked(unpacked, size, limits.MAX_TABLE_BYTES)

    dictionaries = []
    for column, own in zip(metadata.schema, chunks, strict=True):
        encodings = " ".join(encoding for chunk in own for encoding in chunk.encodings)
        if column.physical_type == "BYTE_ARRAY" and "DELTA" in encodings:
            _check_text_in_batches(content, column.path, max(chunk.total_uncompressed_size for chunk in own), size)
        elif column.physical_type == "BYTE_ARRAY" and "DICTIONARY" in encodings:
            dictionaries.append(column.path)
    return _checked(pq.ParquetFile(pa.BufferReader(content), read_dictionary=dictionaries).read(), size)


def open_feather(content: bytes, size: int) -> list[Sheet]:
    # Arrow can't say what a file unpacks to, but each compressed frame comes right after its unpacked length.
    words = np.frombuffer(content, "<i8", len(content) // 8)
    marks = words.view("<u4")[2::2]
    lengths = words[:-1][(marks == LZ4_FRAME) | (marks == ZSTD_FRAME)]
    limits.check_unpacked(int(lengths[(lengths > 0) & (lengths < LONGEST_BUFFER)].sum()), size)
    table = feather.read_table(pa.BufferReader(content))
    limits.check_table(table.num_rows, table.num_columns, size)
    table.validate(full=True)
    return _checked(table, size)


def _check_text_in_batches(content: bytes, column: str, longest: int, size: int) -> None:
    """For text stored as differences from the row before, which can't be measured without unpacking it."""
    total, rows = 0, max(1, BATCH_BYTES // longest)
    for batch in pq.ParquetFile(pa.BufferReader(content)).iter_batches(rows, columns=[column], use_threads=False):
        total += batch.nbytes
        limits.check_text(total, size)


def _checked(table: pa.Table, size: int) -> list[Sheet]:
    limits.check_text(sum(_text_bytes(chunk) for column in table.columns for chunk in column.chunks), size)
    return [ColumnarSheet(table)]


def _text_bytes(cells: pa.Array) -> int:
    """The size of the text that the cells share, once each has its own copy."""
    kind = cells.type
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return len(cells.values) * limits.CELL_BYTES + _text_bytes(cells.values)
    if pa.types.is_string_view(kind) or pa.types.is_binary_view(kind):
        # A view is four integers, of which the first is its length.
        return int(np.frombuffer(cells.buffers()[1], np.int32)[: 4 * len(cells) : 4].sum(dtype=np.int64))
    if pa.types.is_dictionary(kind):
        lengths = pc.binary_length(cells.dictionary.cast(pa.large_string()))
        return pc.sum(lengths.take(cells.indices)).as_py() or 0
    return 0


def _decoded(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) else column


def open_json(content: bytes, size: int) -> list[Sheet]:
    """The tables in JSON or JSON Lines, however deep a provider's reply has them."""
    values = sum(map(content.count, (b",", b"[", b"{")))
    limits.check_limit("it", values, limits.MAX_JSON_VALUES, "values", "split it, or save it as CSV or parquet")
    limits.check_unpacked(values * limits.JSON_VALUE_BYTES, size)
    documents = list(_parse_documents(content.decode()))
    sheets: list[Sheet] = [
        ColumnarSheet(_as_table(columns, ticker, size), name)
        for name, ticker, columns in _find_tables(documents, "", "", size)
    ]
    if not sheets:
        shown = excerpt(" ".join(content[:1000].decode(errors="ignore").split()), 200)
        raise DataError(f"it is JSON with no table in it ({shown}): download or export it again.")
    return sheets


def _parse_documents(text: str) -> Iterator[Any]:
    decoder, end = json.JSONDecoder(), 0
    while (start := WHITESPACE.match(text, end).end()) < len(text):  # type: ignore[union-attr]
        try:
            document, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise DataError(f"line {error.lineno} is not valid JSON ({error.msg}): correct that line.") from error
        yield document


def _find_tables(node: Any, name: str, ticker: str, size: int) -> Iterator[tuple[str, str, Columns]]:
    """Each table's key, the ticker that the objects around it give, and its columns."""
    if isinstance(node, list):
        if records := _as_records(node):
            yield name, ticker, _from_records(records, size)
            return
        if len(node) > 1 and all(isinstance(row, list) and all(map(_is_scalar, row)) for row in node):
            yield name, ticker, _from_object({"columns": node[0], "data": node[1:]}, size)
            return
        children = [(name, child) for child in node]
    elif isinstance(node, dict):
        ticker = _stated_ticker(node) or ticker
        if columns := _from_object(node, size):
            yield name, ticker, columns
            return
        children = list(node.items())
    else:
        return
    for key, child in children:
        if isinstance(child, list | dict):
            yield from _find_tables(child, key, key if TICKER_LIKE.fullmatch(key) else ticker, size)


def _stated_ticker(node: dict[str, Any]) -> str:
    """The ticker stated beside the table, as in `{"symbol": "AAPL", "bars": [...]}`, or in its metadata."""
    fields = ((key, value) for key, value in _flatten(node).items() if isinstance(value, str))
    return next((value for key, value in fields if recognise(key)[0] == "ticker"), "")


def _as_records(items: list[Any]) -> list[dict[str, Any]]:
    """The items, if they are a table's rows and not wrappers around tables."""
    if not items or not all(isinstance(item, dict) for item in items):
        return []
    roles = {recognise(key)[0] for key, value in _flatten(items[0]).items() if _is_scalar(value)}
    is_row = roles >= {"date", "text"} or roles >= {"date", "close"}
    is_flat = all(map(_is_scalar, items[0].values()))
    return list(map(_flatten, items)) if is_row or is_flat or not _holds_table(items[0]) else []


def _from_records(records: list[dict[str, Any]], size: int) -> Columns:
    names = dict.fromkeys(chain.from_iterable(records))
    limits.check_table(len(records), len(names), size)
    return {name: [record.get(name) for record in records] for name in names}


def _from_object(node: dict[str, Any], size: int) -> Columns:
    """A table written as pandas writes them, or as an array for each column."""
    names, rows = node.get("columns") or node.get("column_names"), node.get("data")
    if isinstance(names, list) and isinstance(rows, list) and all(isinstance(row, list) for row in rows):
        keys = [str(name["name"] if isinstance(name, dict) and "name" in name else name) for name in names]
        index = {"": node["index"]} if isinstance(node.get("index"), list) else {}
        return index | _from_records([dict(zip(keys, row, strict=True)) for row in rows], size)
    if node and all(isinstance(part, dict) and all(map(_is_scalar, part.values())) for part in node.values()):
        inner = _from_records(list(node.values()), size)
        if not any(map(_is_row_label, inner)):
            return {"": list(node)} | inner if any(map(_is_row_label, node)) else {}
        return {"": list(inner)} | {name: [part.get(label) for label in inner] for name, part in node.items()}
    arrays = list(_arrays(node))
    length = max((len(values) for _, values in arrays), default=0)
    arrays = [(name, values) for name, values in arrays if len(values) == length]
    is_own = any(node.get(name) is values for name, values in arrays)
    return dict(arrays) if is_own and len(arrays) > 1 else {}


def _arrays(node: dict[str, Any]) -> Iterator[tuple[str, list[Any]]]:
    """The arrays of plain values in an object, also those that it has grouped a level or two down."""
    for name, value in node.items():
        if isinstance(value, list) and value and all(map(_is_scalar, value)):
            yield name, value
        elif isinstance(group := value[0] if isinstance(value, list) and len(value) == 1 else value, dict):
            yield from _arrays(group)


def _flatten(record: dict[str, Any]) -> dict[str, Any]:
    """The record with the fields of its inner objects, where it has none of the same name."""
    inner = [value for value in record.values() if isinstance(value, dict)]
    if not inner:
        return record
    own = {key: value for key, value in record.items() if not isinstance(value, dict)}
    return {key: value for part in (*inner, own) for key, value in part.items()}


def _holds_table(value: Any) -> bool:
    if isinstance(value, list):
        return bool(value) and (not isinstance(value[0], str) or is_date(value[0]))
    return isinstance(value, dict) and any(_is_row_label(key) or _holds_table(inner) for key, inner in value.items())


def _is_scalar(value: Any) -> bool:
    return not isinstance(value, list | dict)


def _is_row_label(key: str) -> bool:
    return key.lstrip("-").isdigit() or is_date(key)


def _as_table(columns: Columns, ticker: str, size: int) -> pa.Table:
    table = pa.table({name: _as_array(values) for name, values in columns.items()})
    if ticker and not any(recognise(name)[0] == "ticker" for name in columns):
        limits.check_text(len(ticker) * table.num_rows, size)
        table = table.append_column("ticker", pa.repeat(ticker, table.num_rows))
    return table


def _as_array(values: list[Any]) -> pa.Array:
    kinds = set(map(type, values)) - {type(None)}
    if kinds <= {int, float} and not (int in kinds and float in kinds):
        return pa.array(values, from_pandas=True)
    return pa.array(values if kinds == {str} else map(_value_text, values), pa.string())


def _value_text(value: Any) -> str:
    if isinstance(value, list):
        return ",".join(cell_text(item) for item in value if _is_scalar(item))
    return "" if value is None or isinstance(value, dict) else cell_text(value)
