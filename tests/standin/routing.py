"""Sends what requests, urllib and curl_cffi would send to a provider to the stand-in, or refuses it.

It imports only the standard library, and patches each client as it loads, so a subprocess starts no slower.
"""

import importlib.util
import ipaddress
import os
import sys
import tempfile
from pathlib import Path
from urllib.parse import urlsplit

ADDRESS_VARIABLE = "AFTERBELL_STANDIN"
OPEN_DOMAINS = ("localhost", "huggingface.co", "hf.co")
# A second line, for any other client that opens its sockets through Python.
PROVIDER_DOMAINS = (
    "yahoo.com",
    "naver.com",
    "krx.co.kr",
    "jpx.co.jp",
    "wikipedia.org",
    "news.google.com",
    "raw.githubusercontent.com",
)


class Refused(ConnectionError):
    """A test reached for the outside world with no stand-in running."""


def route(url):
    """The URL to use in place of `url`: https://HOST/PATH becomes STANDIN/HOST/PATH."""
    parts = urlsplit(url)
    if parts.scheme in ("file", "data") or _is_open(parts.hostname or ""):
        return url
    if address := os.environ.get(ADDRESS_VARIABLE):
        return f"{address}/{url.partition('://')[2]}"
    raise Refused(f"Tests may not reach {parts.hostname}: use the `standin` fixture.")


def _is_open(host):
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return _is_under(host, OPEN_DOMAINS)


def _is_under(host, domains):
    return any(f".{host}".endswith(f".{domain}") for domain in domains)


def _refuse_lookups(event, arguments):
    if event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0].decode() if isinstance(arguments[0], bytes) else arguments[0]
        if _is_under(host, PROVIDER_DOMAINS):
            raise Refused(f"Tests may not look up {host}.")


def _patch_requests(module):
    send = module.HTTPAdapter.send

    def routed_send(self, request, **options):
        if (url := route(request.url)) != request.url:
            request.url, options["proxies"] = url, {}
        return send(self, request, **options)

    module.HTTPAdapter.send = routed_send


def _patch_urllib(module):
    open_url = module.OpenerDirector.open

    def routed_open(self, request, *args, **options):
        request = module.Request(request) if isinstance(request, str) else request
        if (url := route(request.full_url)) != request.full_url:
            request.full_url, self = url, module.build_opener(module.ProxyHandler({}))
        return open_url(self, request, *args, **options)

    module.OpenerDirector.open = routed_open


def _patch_curl(module):
    setopt = module.Curl.setopt

    def routed_setopt(self, option, value):
        if option == module.CurlOpt.URL:
            value = route(value.decode() if isinstance(value, bytes) else value).encode()
            setopt(self, module.CurlOpt.NOPROXY, b"127.0.0.1")
        return setopt(self, option, value)

    module.Curl.setopt = routed_setopt


def _keep_cookies_apart(module):
    module.set_tz_cache_location(str(Path(tempfile.gettempdir(), "afterbell-tests", str(os.getpid()))))


PATCHES = {
    "requests.adapters": _patch_requests,
    "urllib.request": _patch_urllib,
    "curl_cffi.curl": _patch_curl,
    "yfinance.cache": _keep_cookies_apart,
}


class PatchOnImport:
    is_afterbell_guard = True

    def __init__(self, pending):
        self.pending = pending
        self.finding = set()

    def find_spec(self, name, path=None, target=None):
        if name not in self.pending or name in self.finding:
            return None
        self.finding.add(name)
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self.finding.remove(name)
        if spec is not None:
            execute = spec.loader.exec_module

            def execute_and_patch(module):
                execute(module)
                self.pending[name](module)

            spec.loader.exec_module = execute_and_patch
        return spec


def install():
    if any(hasattr(finder, "is_afterbell_guard") for finder in sys.meta_path):
        return
    sys.addaudithook(_refuse_lookups)
    sys.meta_path.insert(0, PatchOnImport(PATCHES))
    for name, patch in PATCHES.items():
        if name in sys.modules:
            patch(sys.modules[name])
