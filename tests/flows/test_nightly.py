import numpy as np
import pandas as pd
import pytest

from flows.engine.runner import Stopped
from flows.nightly import run_night
from storage.errors import DataError, SettingsError
from storage.schemas.forecasts import FORECASTS, QUANTILES
from tasks.messages import skip_reasons
from tests.flows.desk import Desk, output, rows_of, said, sessions, small_market


@pytest.fixture(scope="module")
def night(tmp_path_factory):
    bars, news = small_market()
    starts = {"DIP01": sessions()[-60], "DIP02": sessions()[-59], "FALL01": sessions()[-100]}
    bars = bars[~(bars["date"] < pd.to_datetime(bars["ticker"].map(starts)))]
    bars = bars[(bars["ticker"] != "RISE01") | (bars["date"] < "2024-03-20")]
    bars = bars.replace({"ticker": {"PEAK01": "005930", "PEAK02": "NA"}})
    desk = Desk(tmp_path_factory.mktemp("night")).put(bars, news)
    return desk, desk.night(), bars


def test_each_row_is_a_whole_dated_forecast(night):
    _, run, bars = night
    rows = rows_of(run, "ensemble")
    assert rows[FORECASTS.names].drop(columns="cluster").notna().all().all()
    assert set(rows["as_of"]) == {pd.Timestamp("2024-03-28")}
    assert set(rows["trained_through"]) == {pd.Timestamp("2024-02-29")}
    # The next day was Good Friday.
    assert dict(zip(rows["horizon"], rows["target_date"].dt.strftime("%F"), strict=True)) == {
        1: "2024-04-01",
        5: "2024-04-05",
    }
    closes = bars[bars["date"] == "2024-03-28"].set_index("ticker")["close"]
    np.testing.assert_allclose(rows["close"], closes[rows["ticker"]])
    np.testing.assert_allclose(rows["predicted_close"], rows["close"] * np.exp(rows["expected_return"]), rtol=1e-6)
    assert (np.diff(rows[list(QUANTILES)]) > 0).all()
    assert ((rows["prob_up"] > 0.5) == (rows["q50"] > 0)).all()
    assert {"005930", "NA"} < set(rows["ticker"])


def test_every_ticker_has_a_forecast_or_a_reason(night):
    _, run, bars = night
    reasons = skip_reasons(run.results.forecasts.skipped.read())
    assert reasons == {"DIP02": "fewer than 60 bars", "RISE01": "did not trade; last bar on 2024-03-19"}
    rows = rows_of(run, "ensemble")
    assert set(rows["ticker"]) == set(bars["ticker"]) - set(reasons)
    assert set(rows.loc[rows["cluster"].isna(), "ticker"]) == {"DIP01"}
    assert set(rows.loc[rows["is_outlier"], "ticker"]) == {"MOON"}


def test_the_pipelines_own_settings_publish_and_a_trial_does_not(night):
    desk, run, _ = night
    assert set(rows_of(run)["model"]) == {"ensemble", "mlp", "lstm", "zero", "reversal", "ridge", "ewma", "har"}
    latest = (desk.folder / "latest.parquet").read_bytes()
    assert set(pd.read_parquet(desk.folder / "latest.parquet")["model"]) == {"ensemble"}

    for trial in (desk.night("train.width=4"), desk.night(as_of="2024-03-27")):
        assert trial.results.files.forecasts.is_relative_to(desk.folder / "trials")
    assert (desk.folder / "latest.parquet").read_bytes() == latest
    assert len(list((desk.folder / "forecasts").glob("*.parquet"))) == 1


def test_the_run_says_that_it_has_no_text_and_how_old_its_prices_are(night):
    assert "No text: forecasting from prices alone." in said(night[1])
    assert "The prices end on 2024-03-28" in said(night[1])


def test_a_weekend_date_means_the_session_before(night):
    run = night[0].night(as_of="2024-03-24")
    assert set(rows_of(run)["as_of"]) == {pd.Timestamp("2024-03-22")}
    assert "Nothing traded on 2024-03-24" in said(run)


@pytest.mark.parametrize(
    ("overrides", "as_of", "error", "message"),
    [
        ((), "2024-05-01", DataError, "run from 2022-06-01 to 2024-03-28"),
        ((), "2021-05-03", DataError, "run from 2022-06-01 to 2024-03-28"),
        ((), "2022-09-15", DataError, "needs 120 sessions"),
        ((), "03/12/2024", SettingsError, "YYYY-MM-DD"),
        (("calendar=MARS",), "", SettingsError, "not a known exchange"),
        (("prices=nowhere",), "", DataError, "no file or folder"),
        (("tickers=RISE01,RISE02", "exclude=RISE01,RISE02"), "", DataError, "no bars to forecast from"),
    ],
)
def test_a_mistake_is_named(night, overrides, as_of, error, message):
    with pytest.raises(error, match=message):
        night[0].night(*overrides, as_of=as_of)


@pytest.mark.parametrize(
    ("until", "last"),
    [
        ("prices", "read prices"),
        ("panel", "panel"),
        ("cluster", "cluster"),
        ("forecast", "reasons"),
        ("evaluate", "verdict"),
    ],
)
def test_a_run_stops_after_the_stage_asked_for(night, until, last):
    run = night[0].start((), "trial", until=until)
    with pytest.raises(Stopped):
        run_night(run)
    assert run.runner.completed[-1].stage == last


@pytest.mark.parametrize("tickers", ["DIP03", "DIP03,FALL02,RISE02", "MOON"])
def test_with_few_tickers_clusters_and_ranks_step_aside(night, tickers):
    run = night[0].night(f"tickers={tickers}")
    rows = rows_of(run, "ensemble")
    assert set(rows["ticker"]) == set(tickers.split(","))
    assert rows["cluster"].isna().all() and rows["score"].equals(rows["expected_return"])
    assert rows[list(QUANTILES)].notna().all().all()
    assert "No clusters" in said(run) and "No ranks" in said(run)


def test_closes_alone_are_enough(desk):
    bars, news = small_market()
    rows = rows_of(desk.put(bars[["date", "ticker", "close"]], news).night(), "ensemble")
    assert len(rows) == 26 and rows[["score", *QUANTILES]].notna().all().all()


def test_top_keeps_the_most_traded_on_the_cutoff(desk):
    bars, news = small_market()
    busy = ["DIP01", "FALL02", "PEAK03", "RISE01", "RISE02", "DIP02"]
    bars.loc[bars["ticker"].isin(busy), "volume"] *= 1e6
    bars.loc[(bars["ticker"] == "FALL01") & (bars["date"] > "2024-02-29"), "volume"] *= 1e9
    run = desk.put(bars, news).night("universe.top=6")
    assert set(rows_of(run)["ticker"]) == set(output(run, "history", "history").read()["ticker"]) == set(busy)


def test_a_listing_file_narrows_and_names_the_users_own_prices(tmp_path):
    desk = Desk(tmp_path).put(*small_market())
    (tmp_path / "list.csv").write_text("Symbol,Name\nDIP01,Dip One\nRISE02,Rise Two\n")
    run = desk.night(f"universe.members={tmp_path / 'list.csv'}")
    assert set(rows_of(run)["ticker"]) == {"DIP01", "RISE02"}
    assert "Rise Two" in run.results.files.report.read_text("utf-8")
    with pytest.raises(SettingsError, match=r"universe\.members: .*gone\.csv is not a file"):
        desk.night(f"universe.members={tmp_path / 'gone.csv'}")


def test_a_stray_file_that_runs_a_day_ahead_of_the_rest_does_not_stop_the_night(desk):
    bars, news = small_market(tickers_per_cluster=13)
    run = desk.put(bars[(bars["date"] < "2024-03-28") | (bars["ticker"] == "DIP01")], news).night()
    assert run.results.as_of == pd.Timestamp("2024-03-27") and "The prices end on 2024-03-27" in said(run)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("most are missing", "9 tickers that were trading have no bar for 2024-03-28"),
        ("unfinished", r"The bars of 2024-03-28 have \d% of the usual volume"),
        ("not closed", "The session of 2024-03-28 has not closed"),
    ],
)
def test_a_last_day_that_is_not_whole_is_refused(desk, fault, message):
    bars, news = small_market()
    is_last, options = bars["date"] == "2024-03-28", {}
    if fault == "most are missing":
        bars = bars[~is_last | bars["ticker"].isin(["DIP01", "DIP02", "DIP03", "MOON"])]
    elif fault == "unfinished":
        bars.loc[is_last, "volume"] *= 0.04
    else:
        options = {"as_of": "2024-03-28", "now": pd.Timestamp("2024-03-28 19:00Z").to_pydatetime()}
    with pytest.raises(DataError, match=f"{message}.*--as-of 2024-03-27"):
        desk.put(bars, news).night(**options)
    assert not (desk.folder / "forecasts").exists()


def test_a_half_day_and_recorded_halts_are_a_whole_day(desk):
    bars, news = small_market()
    is_last = bars["date"] == "2024-03-28"
    bars.loc[is_last, "volume"] *= 0.35
    is_halted = is_last & bars["ticker"].str.contains("DIP|FALL")
    bars.loc[is_halted, ["open", "high", "low", "volume"]] = 0
    bars.loc[is_halted, "close"] = bars.groupby("ticker")["close"].shift()
    assert rows_of(desk.put(bars, news).night())["ticker"].nunique() == 7
