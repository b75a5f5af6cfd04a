import re

import pandas as pd
import pytest
from typer.testing import CliRunner

from flows.cli.commands import app
from flows.config.layers import load_pipeline
from flows.engine.on_prefect.digest import digest
from flows.engine.on_prefect.notify import notify
from storage.errors import SettingsError
from tests.flows.desk import QUICK, Desk, small_market
from tests.flows.service.harness import inbox, set_up

UNTESTED = "These forecasts are not yet tested, so there is no reason yet to act on them."


def test_the_webhook_is_told_in_plain_text_even_when_another_setting_is_wrong(tmp_path):
    with inbox() as (url, told):
        notify(set_up(tmp_path, "us", f'horizon = 3\n[notify]\nwebhook = "{url}"'), None, "failed: <!channel>")
    assert told == ["afterbell us failed: &lt;!channel&gt;"]


def test_the_environments_webhook_is_told_when_the_file_is_not_even_toml(tmp_path, monkeypatch):
    with inbox() as (url, told):
        monkeypatch.setenv("AFTERBELL_WEBHOOK", url)
        notify(set_up(tmp_path, "us", "[["), None, "failed")
    assert told == ["afterbell us failed"]


def test_a_webhook_that_refuses_is_logged_without_its_url(tmp_path, caplog):
    with inbox() as (url, _):
        notify(set_up(tmp_path, "us", f'[notify]\nwebhook = "{url.replace("SECRET", "WRONG")}"'), None, "failed")
    assert "notify.webhook could not be told (HTTP 404)" in caplog.text
    assert "TOKEN" not in caplog.text


def test_the_webhook_is_in_no_dump_of_the_settings(tmp_path):
    set_up(tmp_path, "us", '[notify]\nwebhook = "http://127.0.0.1:1/SECRET"')
    pipeline = load_pipeline("us", tmp_path)
    assert "SECRET" not in repr(pipeline) + pipeline.config.model_dump_json()


def test_a_webhook_is_refused_as_a_flag_since_flags_are_recorded(tmp_path):
    words = ["run", "absent", "--home", str(tmp_path), "--set", "notify.webhook=http://127.0.0.1:1/SECRET"]
    with pytest.raises(SettingsError, match="notify can't be set for one run"):
        CliRunner().invoke(app, words, catch_exceptions=False)


def test_the_digest_has_the_verdict_the_watchlist_the_orders_and_the_warnings_and_mentions_no_one(tmp_path):
    bars, news = small_market()
    names = {"DIP01": "<!channel>\n@everyone [a](b)"}
    listing = pd.DataFrame({"ticker": bars["ticker"].unique()}).assign(name=lambda rows: rows["ticker"].map(names))
    desk = Desk(tmp_path, f'watchlist = ["DIP01"]\nuniverse.members = "names.csv"\n{QUICK}').put(bars, news)
    listing.to_csv(desk.folder / "names.csv", index=False)
    text = digest(desk.night())
    assert "<!" not in text and "@e" not in text and "](" not in text
    lines = text.replace("\u200b", "").splitlines()
    assert lines[:3] == ["forecasts after the close of 2024-03-28", UNTESTED, "Watchlist:"]
    assert re.match(r"- DIP01 <!channel> @everyone \[a\]\(b\): rank \d+ of 13, expected", lines[3])
    assert lines[4] == "The paper account has no orders." and "- The prices end on 2024-03-28" in text
