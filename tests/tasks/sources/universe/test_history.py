import pandas as pd
import pytest

from storage.errors import SettingsError, SourceError
from storage.members import MemberStore
from tasks.messages import in_words
from tasks.sources.files.settings import FileSettings
from tasks.sources.prices.settings import SourceSettings
from tasks.sources.universe.history import recorded_members, update_members
from tasks.sources.universe.listing import listing_of
from tasks.sources.universe.settings import UniverseSettings


@pytest.fixture
def update(tmp_path, standin):
    def run(day, members="", tickers=(), provider="yahoo", is_trial=False):
        standin.day = day = pd.Timestamp(2024, 3, day)
        source = SourceSettings(provider=provider, backoff_seconds=0)
        universe = UniverseSettings(members=members)
        history, warnings = update_members(tmp_path, list(tickers), universe, source, FileSettings(), day, is_trial)
        return {date.day: list(rows["ticker"].dropna()) for date, rows in history.groupby("date")}, " ".join(
            map(in_words, warnings)
        )

    return run


@pytest.mark.parametrize(
    ("name", "provider", "listed", "down", "members", "warning"),
    [
        ("sp500", "yahoo", ["BRK-B", "NA"], "en.wikipedia.org", ["BRK-B", "NA"], ""),
        ("sp500", "yahoo", ["BRK-B", "MMM"], "raw.githubusercontent.com", ["BRK-B", "MMM"], "from Wikipedia"),
        ("KOSPI", "fdr", ["005930", "035720.KQ"], None, ["005930"], ""),
        ("kosdaq", "yahoo", ["005930", "035720.KQ"], None, ["035720.KQ"], ""),
        ("tse", "yahoo", ["130A.T", "7203.T"], "api.stock.naver.com", ["130A.T", "7203.T"], ""),
        ("tse", "fdr", ["130A.T", "7203.T"], "www.jpx.co.jp", ["130A.T", "7203.T"], "which includes funds"),
    ],
)
def test_a_named_universe_comes_from_the_first_source_that_answers(
    nights, update, name, provider, listed, down, members, warning
):
    nights.list(*listed)
    nights.standin.fail(down, 404)
    history, said = update(4, name, provider=provider)
    assert history == {4: members} and warning in said
    assert bool(said) == bool(warning) == bool(update(4, name, provider=provider)[1])


def test_a_stored_tokyo_list_is_preferred_to_navers_with_its_funds(nights, standin, update):
    nights.list("7203.T")
    update(4, "tse")
    standin.fail("www.jpx.co.jp", 503)
    assert "using the list stored on 2024-03-04" in update(5, "tse")[1]
    assert "api.stock.naver.com" not in standin.asked("listing")


def test_jpxs_older_file_name_is_tried_before_naver(nights, standin, update):
    nights.list("7203.T")
    standin.jpx_file = "data_j.xls"
    assert "from JPX's data_j.xls, since JPX's data_j.xlsx gave HTTP 404" in update(4, "tse")[1]


def test_krxs_listing_is_the_latest_that_its_cache_has(nights, standin, update):
    nights.list("005930")
    standin.krx_cache_lag = 3
    history, warning = update(4, "kospi", provider="fdr")
    assert history == {4: ["005930"]} and "that of 2024-03-01" in warning


def test_an_oversized_first_listing_gives_way_once_the_right_length_persists(nights, standin, update):
    nights.list("AAA", "BBB", "CCC")
    standin.fail("listing", "long", times=1)
    assert len(update(4, "sp500")[0][4]) == 103
    assert [list(update(day, "sp500")[0]) for day in (5, 5, 6, 7, 8)] == [[4], [4], [4], [4, 7], [4, 7]]


def test_an_oversized_listing_that_was_stored_does_not_block_the_next_right_one(nights, update, tmp_path):
    nights.list("AAA", "BBB", "CCC")
    update(4, "sp500")
    MemberStore.of(tmp_path, "yahoo", "sp500").record(listing_of(list("ABCDEFGHIJ")), pd.Timestamp(2024, 3, 5))
    history, warning = update(6, "sp500")
    assert history[6] == ["AAA", "BBB", "CCC"] and not warning


@pytest.mark.parametrize("fault", [500, "short", "empty", "long"])
def test_a_failed_cut_or_oversized_listing_leaves_the_last_good_one_in_force(nights, update, fault):
    nights.list("AAA", "BBB", "CCC")
    good, _ = update(4, "sp500")
    nights.standin.fail("listing", fault)
    history, warning = update(5, "sp500")
    assert history == good and "using the list stored on 2024-03-04" in warning


def test_with_no_listing_at_all_the_error_names_the_way_out(standin, update):
    standin.fail("listing", 503)
    with pytest.raises(SourceError, match=r"HTTP 503.*--tickers"):
        update(4, "sp500")


def test_a_list_is_stored_on_the_days_it_changes_and_a_days_last_edit_stands(update):
    for day, tickers in [(4, "AB"), (5, "BA"), (6, "AX"), (6, "AC"), (7, "A"), (7, "AC")]:
        history, _ = update(day, tickers=tickers)
    assert history == {4: ["A", "B"], 6: ["A", "C"]}


def test_a_trial_sees_the_pipelines_past_only_if_it_has_the_same_members(update):
    update(4, tickers="AB")
    recorded = update(5, tickers="A")
    assert update(6, tickers="A", is_trial=True) == recorded
    assert update(6, tickers="Z", is_trial=True) == ({6: ["Z"]}, "")
    assert update(7, tickers="A") == recorded


def test_a_trial_does_not_record_a_downloaded_listing(nights, update, tmp_path):
    nights.list(*"ABCDE")
    update(4, "sp500")
    nights.list("F")
    assert update(5, "sp500", is_trial=True)[0] == {4: list("ABCDE"), 5: list("ABCDEF")}
    recorded = recorded_members(tmp_path, [], UniverseSettings(members="sp500"), "yahoo", FileSettings())
    assert list(recorded["ticker"]) == list("ABCDE")


def test_a_listing_file_is_read_afresh_each_night(update, tmp_path):
    for day, content in [(4, "AAA\n"), (5, "AAA\nBBB\n")]:
        (path := tmp_path / "list.txt").write_text(content)
        history, _ = update(day, str(path))
    assert history == {4: ["AAA"], 5: ["AAA", "BBB"]}


@pytest.mark.parametrize(("members", "message"), [("", "--tickers"), ("sp50", "sp50 is not a file, nor one of sp500")])
def test_a_missing_universe_is_a_settings_error(update, members, message):
    with pytest.raises(SettingsError, match=message):
        update(4, members)


def test_a_dated_file_gives_its_own_history_in_the_providers_spelling(update, tmp_path):
    (path := tmp_path / "list.csv").write_text(
        "ticker,from,to\nBRK.B,2024-03-04,2024-03-06\nAAPL US Equity,2024-03-05,\nTSE:7203,2024-03-20,\n"
    )
    assert update(8, str(path))[0] == {1: [], 4: ["BRK-B"], 5: ["AAPL", "BRK-B"], 7: ["AAPL"]}
    assert not (tmp_path / "members").exists()
