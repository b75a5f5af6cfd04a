"""Finds the user's files, in folders and in archives, and identifies their content."""

import json
import os
import re
import zipfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path, PurePosixPath

import xxhash

from storage.errors import DataError
from storage.notes import Note, note
from storage.tables import digest_file
from tasks.sources.files import limits

ENDINGS = (
    ".csv",
    ".tsv",
    ".txt",
    ".xlsx",
    ".xlsm",
    ".xls",
    ".parquet",
    ".feather",
    ".arrow",
    ".json",
    ".jsonl",
    ".ndjson",
    ".gz",
    ".zip",
)
# Hidden files, Office's locks, what archivers, Windows and Spark leave behind, and a data set's own papers.
CLUTTER = re.compile(
    r"\.|~\$|__MACOSX$|_SUCCESS$"
    r"|(thumbs\.db|desktop\.ini|(readme|licen[cs]e)(\.txt|\.md)?|(datapackage|(dataset.)?metadata)\.json)$",
    re.I,
)
THREADS = min(os.cpu_count() or 1, 8)


@dataclass(frozen=True)
class UserFiles:
    folder: Path
    names: tuple[str, ...] = field(repr=False)
    ignored: tuple[str, ...] = field(repr=False)
    digest: str

    def ignored_notes(self) -> list[Note]:
        return [note("files ignored", files=list(self.ignored), endings=", ".join(ENDINGS))] if self.ignored else []


def scan_files(path: Path) -> UserFiles:
    """The file at `path`, or the tables in that folder and its subfolders."""
    path = path.expanduser().absolute()
    if path.is_dir():
        folder, found = path, sorted(islice(_walk(path), limits.MAX_FILES + 1))
        if len(found) > limits.MAX_FILES:
            raise DataError(f"{path} has more than the limit of {limits.MAX_FILES:,} files: choose a smaller folder.")
        names = [name for name in found if is_table_name(name)]
        ignored = [printable(name) for name in found if not is_table_name(name)]
    elif path.is_file():
        folder, names, ignored = path.parent, [path.name], []
    else:
        raise DataError(f"There is no file or folder at {path}: check the path.")
    if not names:
        raise DataError(f"{path} has no file that ends in {', '.join(ENDINGS)}: check the path, or unpack its files.")
    _check_sizes(path, [folder / name for name in names])
    with ThreadPoolExecutor(THREADS) as pool:
        digests = list(pool.map(_digest_or_error, [folder / name for name in names]))
    digest = xxhash.xxh3_128_hexdigest(json.dumps([names, digests, ignored]).encode())
    return UserFiles(folder, tuple(names), tuple(ignored), digest)


def is_table_name(name: str) -> bool:
    return name.lower().endswith(ENDINGS) and not name.lower().endswith(".tar.gz")


def read_file(path: Path) -> tuple[bytes, int]:
    """Its content, and its size on disk."""
    if not path.is_file():
        raise DataError("it is not a file, or is a link to one that is gone: check the path.")
    limits.check_limit("it", size := path.stat().st_size, limits.MAX_FILE_BYTES, "bytes", "split it")
    return path.read_bytes(), size


def is_workbook(archive: zipfile.ZipFile) -> bool:
    return "xl/workbook.xml" in archive.namelist()


def archive_members(archive: zipfile.ZipFile, size: int) -> list[zipfile.ZipInfo]:
    """The files in a zip of `size` bytes, which has the limits of a folder."""
    members = [
        member
        for member in archive.infolist()
        if not member.is_dir() and not any(map(CLUTTER.match, PurePosixPath(member.filename).parts))
    ]
    limits.check_limit("it", len(members), limits.MAX_FILES, "files", "keep fewer in it")
    limits.check_unpacked(sum(member.file_size for member in members), size, limits.MAX_TOTAL_BYTES)
    return sorted(members, key=lambda member: member.filename)


def read_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> tuple[bytes, int]:
    """Its content, and its size in the archive."""
    # Python unpacks the other methods without a bound, whatever size the archive declares.
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise DataError("it is not packed by Deflate, the usual method of a zip: unpack it.")
    limits.check_unpacked(member.file_size, member.compress_size)
    with archive.open(member) as stream:
        return stream.read(member.file_size), member.compress_size


def printable(name: str) -> str:
    """The name as valid text: an archive from another system may leave other bytes in it."""
    return name.encode(errors="replace").decode()


def _walk(root: Path) -> Iterator[str]:
    def refuse(error: OSError) -> None:
        raise DataError(f"{error.filename} can't be listed ({error.strerror}): check its permissions.")

    for folder, subfolders, files in os.walk(root, onerror=refuse):
        subfolders[:] = [name for name in subfolders if not CLUTTER.match(name)]
        relative = Path(folder).relative_to(root)
        yield from ((relative / name).as_posix() for name in files if not CLUTTER.match(name))


def _check_sizes(root: Path, paths: list[Path]) -> None:
    sizes = {path: path.stat().st_size for path in paths if path.is_file()}
    for path, size in sizes.items():
        limits.check_limit(str(path), size, limits.MAX_FILE_BYTES, "bytes", "split it, or save it as parquet")
    limits.check_limit(str(root), sum(sizes.values()), limits.MAX_TOTAL_BYTES, "bytes", "keep fewer files in it")


def _digest_or_error(path: Path) -> str:
    """The file's digest, or why it has none: the reader reports that, and goes on to the other files."""
    try:
        return digest_file(path) if path.is_file() else "not a file"
    except OSError as error:
        return type(error).__name__
