"""Names for the stores' files that are safe and distinct on every file system, and for their revisions."""

import re
from pathlib import Path

import xxhash

LONGEST = 120
# Lower case is escaped since some file systems ignore case. So are a dot at either end and Windows' device names.
UNSAFE = re.compile(r"[^A-Z0-9.-]|^[.-]|\.\Z|^(?=(?:CON|PRN|AUX|NUL|COM\d|LPT\d)(?:\.|\Z)).")


def safe_name(text: str) -> str:
    """`BRK.B` stays as it is, and `^GSPC` becomes `%5EGSPC`, as in a URL."""
    name = UNSAFE.sub(lambda found: "".join(f"%{byte:02X}" for byte in found[0].encode()), text)
    if 0 < len(name) <= LONGEST:
        return name
    return f"{name[:LONGEST]}~{xxhash.xxh3_64_hexdigest(text.encode())}"


def revision_of(path: Path) -> str:
    """Changes whenever the file is replaced or edited, and costs no read."""
    stat = path.stat()
    return f"{stat.st_size}-{stat.st_mtime_ns}-{stat.st_ino}"
