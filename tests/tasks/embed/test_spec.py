import hashlib
import json
import os
import pickle
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pandas as pd
import pytest
from huggingface_hub import constants

from storage.errors import TextModelError
from tasks.embed.settings import TextSettings
from tasks.embed.spec import describe_encoder
from tests.tasks.embed.conftest import CUTOFF, WORDS, news_frame, random_texts
from tests.tasks.embed.tiny_bert import save_tiny_bert

COMMITS = {"main": "a" * 40, "v2": "b" * 40}


def digest(model, cutoff=CUTOFF, **settings):
    return describe_encoder(TextSettings(model=str(model), **settings), cutoff).digest


@pytest.fixture
def hub(tiny, tmp_path, monkeypatch):
    """A local hub that holds acme/tiny, with an empty download cache."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            path = self.path.partition("?")[0]
            commit = COMMITS["v2" if "v2" in path or COMMITS["v2"] in path else "main"]
            name = path.rpartition("/")[2]
            files = [{"rfilename": file} for file in ["tf_model.h5", *(file.name for file in tiny.iterdir())]]
            listing = json.dumps({"id": "acme/tiny", "sha": commit, "siblings": files}).encode()
            body = (tiny / name).read_bytes() if "/resolve/" in path else listing
            self.send_response(200 if "acme/tiny" in path else 404)
            etag = hashlib.sha256(body).hexdigest()
            for header, value in {"X-Repo-Commit": commit, "ETag": etag, "Content-Length": len(body)}.items():
                self.send_header(header, str(value))
            self.end_headers()
            self.wfile.write(body if self.command == "GET" else b"")

        do_HEAD = do_GET

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", address + "/{repo_id}/resolve/{revision}/{filename}"
        )
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        environment = {"HF_ENDPOINT": address, "HF_HUB_CACHE": str(tmp_path / "hub")}
        yield SimpleNamespace(requests=requests, server=server, environment=environment)
        server.shutdown()


def test_a_hub_model_is_downloaded_once_and_keeps_its_digest(hub, embed, tmp_path, capfd):
    before, frame = digest("acme/tiny"), news_frame(random_texts(9))
    assert not any("pytorch_model" in request for request in hub.requests)
    first = embed(frame, "acme/tiny")
    hub.requests.clear()
    assert digest("acme/tiny") == before
    assert embed(frame, "acme/tiny", tmp_path / "other")["daily"].digest == first["daily"].digest
    assert hub.requests == []
    assert first["daily"].digest == embed(frame)["daily"].digest
    assert capfd.readouterr() == ("", "")


def test_a_branch_that_has_moved_is_another_version(hub, tmp_path, monkeypatch):
    before = digest("acme/tiny")
    shutil.rmtree(tmp_path / "hub")
    monkeypatch.setitem(COMMITS, "main", "c" * 40)
    assert digest("acme/tiny") != before
    assert describe_encoder(TextSettings(model="acme/tiny", revision="v2"), CUTOFF).commit == "b" * 40


@pytest.mark.parametrize(("edited", "is_kept"), [("storage.errors", True), ("tasks.embed.packed", False)])
def test_stored_vectors_outlive_changes_to_all_but_the_encoders_code(tiny, edit_module, edited, is_kept):
    before = digest(tiny)
    edit_module(edited)
    assert (digest(tiny) == before) == is_kept


def test_a_warm_description_needs_no_network_and_no_heavy_library(hub):
    expected = digest("acme/tiny")
    hub.requests.clear()
    script = """
import sys, pandas
from tasks.embed import filling, outputs, settings, spec
print(spec.describe_encoder(settings.TextSettings(model="acme/tiny"), pandas.Timestamp(0)).digest)
print(*{"torch", "transformers", "prefect"} & set(sys.modules))
"""
    done = subprocess.run(
        [sys.executable, "-c", script], env=os.environ | hub.environment, capture_output=True, text=True
    )
    assert (done.stdout.split(), done.stderr, hub.requests) == ([expected], "", [])


def test_a_model_that_can_t_be_had_is_refused_in_one_line(hub, embed, tmp_path):
    with pytest.raises(TextModelError, match=r"^text.model: acme/typo is not a folder.*404.*download\.$"):
        digest("acme/typo")
    with pytest.raises(TextModelError, match="there is no folder"):
        digest(tmp_path / "gone")
    digest("acme/tiny")
    hub.server.shutdown()
    hub.server.server_close()
    with pytest.raises(TextModelError, match="can't be downloaded"):
        digest("acme/other")
    with pytest.raises(TextModelError, match="can't be downloaded"):
        embed(news_frame(["w1"]), "acme/tiny")


def test_a_folder_s_digest_follows_its_weights_and_the_settings_but_not_its_readme(tmp_path):
    first = digest(save_tiny_bert(tmp_path, WORDS))
    (tmp_path / "README.md").write_text("A model.")
    assert digest(tmp_path) == first
    others = [digest(tmp_path, pooling="mean"), digest(tmp_path, max_tokens=20)]
    assert len({first, *others, digest(save_tiny_bert(tmp_path, WORDS, seed=1))}) == 4


def test_only_a_fitted_encoder_s_digest_follows_the_cutoff(tiny):
    later = pd.Timestamp("2024-04-30")
    assert digest(tiny) == digest(tiny, later)
    assert len({digest(model, cutoff) for model in ("cbow", "char-rnn") for cutoff in (CUTOFF, later)}) == 4


def test_a_description_can_be_sent_to_a_worker(tiny):
    encoder = describe_encoder(TextSettings(model=str(tiny)), CUTOFF)
    assert pickle.loads(pickle.dumps(encoder)) == encoder
