"""One bounded download, for what neither price library fetches."""

LARGEST_BYTES = 20_000_000


def get(url: str, timeout: float) -> tuple[bytes, str]:
    """The body and its content type."""
    import requests

    headers = {"User-Agent": "Mozilla/5.0 (compatible; afterbell)"}
    with requests.get(url, headers=headers, timeout=timeout, stream=True) as reply:
        reply.raise_for_status()
        body = bytearray()
        for block in reply.iter_content(1 << 16):
            body += block
            if len(body) > LARGEST_BYTES:
                raise ValueError(f"over {LARGEST_BYTES:,} bytes")
        return bytes(body), reply.headers.get("Content-Type", "")
