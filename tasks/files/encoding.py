"""The text in a user's file."""

from charset_normalizer import from_bytes

ENCODINGS = ["utf_8", "utf_16", "euc_kr", "cp932", "cp949", "euc_jp", "cp1252"]
# The library's usual limit takes company names, which mix scripts and widths, for noise.
MAX_NOISE = 1.0


def decode(content: bytes) -> str:
    matches = from_bytes(content, cp_isolation=ENCODINGS, threshold=MAX_NOISE, preemptive_behaviour=False)
    if not matches:
        raise ValueError("it is not text in a known encoding, such as UTF-8")
    # Valid UTF-8 is no accident, while Shift-JIS is often valid as the rare syllables that CP949 adds to EUC-KR.
    best = min(matches, key=lambda one: (one.encoding != "utf_8", one.could_be_from_charset == ["cp949"]))
    return str(best).lstrip("\ufeff")
