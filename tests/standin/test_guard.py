"""127.1 is a spelling of loopback that the guard takes for a foreign host, so a leak would reach only our server."""

import subprocess
import sys
import urllib.request

import curl_cffi
import pytest
import requests

from tests.standin.routing import ADDRESS_VARIABLE, Refused, route

CLIENTS = {
    "requests": lambda url: requests.get(url, timeout=5).text,
    "urllib": lambda url: urllib.request.urlopen(url, timeout=5).read().decode(),
    "curl_cffi": lambda url: curl_cffi.get(url, timeout=5).text,
}


@pytest.fixture
def foreign_url(standin):
    url = standin.address.replace("127.0.0.1", "127.1") + "/page"
    standin.pages |= {"page": "direct", url.removeprefix("http://"): "routed"}
    return url


@pytest.mark.parametrize("client", CLIENTS)
def test_a_foreign_host_is_refused_when_no_stand_in_is_named(client, standin, foreign_url, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(Refused):
        patch.delenv(ADDRESS_VARIABLE)
        CLIENTS[client](foreign_url)
    assert standin.requests == []


@pytest.mark.parametrize("client", CLIENTS)
def test_a_foreign_host_goes_to_the_stand_in_and_loopback_is_left_alone(client, standin, foreign_url):
    assert CLIENTS[client](foreign_url) == "routed"
    assert CLIENTS[client](f"{standin.address}/page") == "direct"


def test_a_subprocess_is_guarded_wherever_it_runs(foreign_url, tmp_path):
    script = (
        "import sys, curl_cffi, requests, urllib.request; url = sys.argv[1];"
        "print(requests.get(url).text, curl_cffi.get(url).text, urllib.request.urlopen(url).read().decode())"
    )
    assert subprocess.check_output([sys.executable, "-c", script, foreign_url], cwd=tmp_path).split() == [b"routed"] * 3


def test_the_model_hub_is_left_alone():
    assert route("https://huggingface.co/a/b") == "https://huggingface.co/a/b"


def test_any_other_client_is_stopped_when_it_announces_a_providers_name():
    with pytest.raises(Refused):
        sys.audit("socket.getaddrinfo", "query2.finance.yahoo.com", 443, 0, 0, 0)
