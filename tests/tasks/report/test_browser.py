import math
import re
from dataclasses import replace

import pandas as pd
import pytest
from playwright.sync_api import expect

from storage.notes import note, warning
from storage.schemas.evaluation import ABLATION, MISSED
from storage.schemas.forecasts import FORECASTS
from tests.tasks.report.runs import AS_OF, PANEL, finish, market_returns, panel_of

# The 90th percentile of a normal variable, times the forecasts' deviation.
HALF_RANGE = 1.281552 * 0.02


def listed(page):
    return page.locator("#table tbody b").all_inner_texts()


def cells(page, ticker):
    return page.locator("#table tbody tr", has_text=ticker).locator("td").all_inner_texts()


def read_chart(page, label, *keys):
    plot = page.get_by_label(re.compile(f"^Chart: .*{label}"))
    expect(plot.locator("canvas")).to_be_attached()
    plot.focus()
    for key in keys:
        page.keyboard.press(key)
    return " ".join(plot.locator(".readout").inner_text().split())


def test_the_top_gives_the_session_the_description_and_the_verdict(visit, usual_report):
    # West of Greenwich, a date read as UTC midnight would show as the day before.
    page = visit(usual_report, timezone_id="America/Los_Angeles")
    expect(page.locator("h1")).to_have_text("Forecast for Monday 11 March 2024")
    expect(page.locator("#target")).to_have_text("for 2024-03-11, 1 session ahead")
    expect(page.locator("#description")).to_have_text("SIMULATED")
    expect(page.locator("#description")).to_be_in_viewport()
    expect(page.locator("#trust")).to_contain_text(
        "Over 80 live sessions, an account that traded on these forecasts beat"
    )
    order = [
        page.locator(part).bounding_box()["y"] for part in ("#trust", "#watchlist", "#accounts", "#table", "#grounds")
    ]
    assert order == sorted(order)
    findings = ["Skill: the account beat the tradable tickers' mean", "Skill at horizons 1 and 5"]
    expect(page.locator(".claim strong")).to_have_text(findings)
    expect(page.locator("#grounds")).to_contain_text("Based on the live record: 80 sessions")
    assert "default-src 'none'" in page.locator("[http-equiv=Content-Security-Policy]").get_attribute("content")


def test_the_age_follows_the_reader_s_clock_and_the_exchange_s_closes(visit, usual_report):
    page = visit(usual_report, now="2024-03-11T19:59:00Z")
    expect(page.locator("#freshness")).to_contain_text("Up to date")
    # New York's clocks went forward that weekend, so it closed at 20:00 UTC.
    for now, age in {"2024-03-11T20:01:00Z": "1 session has closed", "2025-03-08T12:00:00Z": "365 days old"}.items():
        page.clock.set_fixed_time(now)
        page.reload()
        expect(page.locator("#freshness")).to_contain_text(age)


def test_the_table_sorts_searches_and_follows_the_horizon(visit, usual_report):
    page = visit(usual_report)
    low, high = (100 * math.exp(0.029 + side * HALF_RANGE) for side in (-1, 1))
    assert cells(page, "T29") == ["1", "T29", "100.00", "+2.90%", f"{low:.2f} – {high:.2f}", "100%", "1"]
    assert page.locator("#table").evaluate("table => table.offsetWidth <= table.parentNode.clientWidth")
    page.get_by_role("button", name="Next").click()
    assert listed(page) == [f"T0{number}" for number in range(9, -1, -1)]
    page.get_by_role("button", name="Expected").dblclick()
    assert listed(page)[:2] == ["T00", "T01"]
    page.get_by_role("radio", name="5").check()
    assert cells(page, "T02")[3] == "+1.00%"
    for typed, found in {"삼성": ["T03"], "ﾄﾖﾀ": ["T04"], " acme": ["T05"], "gone": []}.items():
        page.locator("#search").fill(typed)
        assert listed(page) == found
    expect(page.locator("#unlisted")).to_contain_text("GONE (Gone Holdings) has no forecast: did not trade")


def test_a_ticker_opens_its_prices_fan_record_headlines_and_distances(visit, usual_report, returns):
    page = visit(usual_report)
    page.locator("#search").fill("T03")
    page.keyboard.press("Enter")
    day_before = 100 * math.exp(-returns.loc[AS_OF, "T03"])
    assert read_chart(page, "T03", *["ArrowLeft"] * 3) == f"2024-03-07 Adjusted close {day_before:.2f}"
    low, high = (100 * math.exp(0.015 + side * HALF_RANGE * 5**0.5) for side in (-1, 1))
    fan = read_chart(page, "T03", "End")
    assert fan.startswith("Forecast for 2024-03-15 Expected 101.51") and f"80% range {low:.2f} to {high:.2f}" in fan
    # The record's last night is seven sessions back, and its outcome is the next session's return.
    outcome = re.match(r"Made after 2024-02-28 (?:In|Out)side (\S+)%", read_chart(page, "Earlier forecasts"))[1]
    assert float(outcome.replace("−", "-")) == pytest.approx(100 * returns.loc["2024-02-29", "T03"], abs=0.006)
    assert page.locator(".headlines li :lang(ko)").all_inner_texts() == [
        "실적 악화 우려",
        "반도체 수출 증가",
        "Markets drift",
    ]
    assert page.locator(".headlines .late").all_inner_texts() == ["after the close"] * 2
    assert page.locator(".headlines time").all_inner_texts()[:2] == ["8 Mar\n16:15", "7 Mar\n16:15"]
    expect(page.locator("#why")).to_have_text(
        "It ranks 27 of 30, 1 session ahead. "
        "Its score was raised by its trend over weeks and months; lowered by its news."
    )
    assert page.locator(".sentiment").all_inner_texts() == ["▼ −0.75", "▲ +0.90", "● 0.00"]
    assert (
        " ".join(page.locator("#distances .bars").inner_text().split()) == "Cluster 0 3.00 Cluster 1 its cluster 50.00"
    )


def test_the_arrow_keys_walk_the_table_across_its_pages(visit, usual_report):
    page = visit(usual_report)
    page.locator("#table").get_by_role("button", name="Cluster").focus()
    for key in ["Tab", *["ArrowDown"] * 25]:
        page.keyboard.press(key)
    expect(page.locator("#ticker h2")).to_have_text("T04 トヨタ自動車")
    expect(page.locator("#shown")).to_have_text("21 to 30 of 30")
    expect(page.locator("#table").get_by_role("button", name="T04")).to_be_focused()


def test_a_phone_needs_no_sideways_scrolling_and_a_tap_shows_the_ticker(visit, usual_report):
    page = visit(usual_report, width=360, has_touch=True)
    page.locator("#table").get_by_role("button", name="T27").tap()
    expect(page.locator("#ticker h2")).to_contain_text("T27")
    expect(page.locator("#ticker .plot").first).to_be_in_viewport(ratio=1)
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert page.locator("#table").bounding_box()["width"] <= 360 - 48


def test_the_charts_show_the_evidence_that_the_verdict_rests_on(visit, tmp_path, sessions, returns):
    finished = finish(tmp_path, sessions, returns).scored(returns, "backtest")
    finished.scored(returns, "live", count=1)
    finished.live["missed"] = finished.save(pd.DataFrame({"date": [AS_OF], "reason": "published late"}), MISSED)
    page = visit(finished.report())
    expect(page.locator("#scores .lede")).to_have_text(re.compile("^Backtest, horizon 1: 80 .* rests on this"))
    daily = finished.backtest["daily"].read().query("model == 'ensemble' and horizon == 1")
    assert f"ensemble {daily['rank_ic'].sum():.2f}" in read_chart(page, "Cumulative rank IC")
    assert f"ensemble {daily['long_short_net'].sum():+,.1%}" in read_chart(page, "Decile portfolios")
    assert read_chart(page, "lstm, loss") == "Step 100 Validation −0.2500 Training −1.0000"
    expect(page.locator("#evidence")).to_contain_text("The latest backtest's forecasts in up to ten groups")
    page.get_by_role("radio", name="Live record").check()
    expect(page.locator("#scores .lede")).to_contain_text("rests on the backtest, not on this")
    expect(page.locator("#scores .multiples .plot")).to_have_count(3)
    expect(page.locator("#scores .lede")).to_contain_text("1 session from")
    expect(page.locator("#ticker")).to_contain_text("As published: ")
    expect(page.locator("#quality details", has_text="Missed night")).to_contain_text("2024-03-08published late")


def test_the_paper_account_shows_its_worth_its_worst_loss_and_its_orders(visit, tmp_path, sessions, returns):
    finished = finish(tmp_path, sessions, returns[:AS_OF])
    page = visit(finished.scored(returns, "live", lag=0).report())
    account = finished.run.results.paper_account
    worth = pd.concat([pd.Series([200_000]), account.days.read()["worth"]])
    assert f"Account {worth.iloc[-1] / 200_000 - 1:+,.1%}" in read_chart(page, "paper account")
    expect(page.locator("#accounts")).to_contain_text(f"worst loss was {(1 - worth / worth.cummax()).max():.1%}")
    shown = page.locator(".orders tbody th").all_inner_texts()
    assert shown and shown == account.decisions.read()["ticker"].tolist()
    sides = account.decisions.read()["side"].tolist()
    expect(page.locator("#tomorrow")).to_contain_text(
        re.compile(f"{sides.count('sell')} sales? and {sides.count('buy')} pur")
    )


def test_a_backtest_leads_with_its_scores_even_if_its_last_session_has_no_forecast(visit, tmp_path, sessions, returns):
    finished = finish(tmp_path, sessions, returns).scored(returns, "backtest")
    row = {"group": "text", "horizon": 1, "metric": "rank_ic", "sessions": 80, "finding": "adds"}
    ablation = pd.DataFrame([row | {"with_group": 0.05, "without_group": 0.02, "gain": 0.03, "t": 4.2}])
    finished.run = replace(finished.run, kind="backtest")
    finished.run.results.ablation = finished.save(ablation, ABLATION)
    counts = {"tickers": 105, "covered_tickers": 3, "sessions": 80, "covered_sessions": 70, "market_sessions": 0}
    finished.run.own_notes.append(note("text coverage", share=0.02, **counts))
    finished.forecasts = replace(finished.forecasts, rows=finished.save(pd.DataFrame(), FORECASTS))
    page = visit(finished.report())
    expect(page.locator("h1")).to_have_text("Backtest to Friday 8 March 2024")
    expect(page.locator("#freshness")).to_have_count(0)
    assert page.locator("#accounts").bounding_box()["y"] < page.locator("#table").bounding_box()["y"]
    expect(page.get_by_role("row", name="text Rank IC 0.05 0.02 +4.2 adds")).to_be_visible()
    expect(page.locator("#evidence")).to_contain_text("text covers 3 of 105 tickers and 70 of 80 sessions")
    expect(page.locator("#ticker")).to_have_text("No ticker could be forecast on this session.")


def test_one_ticker_with_no_clusters_text_or_evidence_says_so(visit, tmp_path, sessions):
    page = visit(finish(tmp_path, sessions, market_returns(sessions, ["NA"])).report())
    assert listed(page) == ["NA"]
    text = page.locator("main").inner_text()
    for said in ("1 ticker forecast", "not yet tested", "afterbell backtest toy", "No clusters", "Nothing was dropped"):
        assert said in text
    assert not re.search(r"NaN|null|undefined|headlines|Infinity", text)


def test_an_outlier_is_named_among_the_series_and_in_the_data_quality(visit, tmp_path, sessions, returns):
    runaway = returns.copy()
    runaway.iloc[160:190, 7] = 0.2
    page = visit(finish(tmp_path, sessions, runaway).report())
    expect(page.locator(".card", has_text="Outlier screen").locator(".legend bdi")).to_have_text("T07")
    page.locator("#quality summary", has_text="Outlier").click()
    expect(page.locator("#quality .cases")).to_contain_text("T07")


def test_tickers_names_headlines_and_notes_stay_text(visit, tmp_path, sessions):
    markup = "</script><!--<img src=x onerror=alert(1)>\"'&amp; {{ 7 * 7 }}"
    returns = market_returns(sessions, ["__proto__", "005930", markup])
    finished = finish(tmp_path, sessions, returns, {"005930": markup}, description=markup, watchlist=[markup])
    finished.with_headlines([(AS_OF, markup, markup, None)]).with_skipped([(markup, markup, None)])
    finished.with_findings([(markup, AS_OF, "spike", markup)]).run.own_notes.append(warning("text", text=markup))
    page = visit(finished.report())
    assert listed(page) == [markup, "005930", "__proto__"]
    places = [
        "#description",
        "#watchlist bdi",
        "#table small",
        "#ticker h2 bdi",
        ".headlines bdi",
        "#distances bdi",
        ".warnings li",
    ]
    for place in (*places, ".cases th", ".cases td:last-child"):
        assert page.locator(place).first.text_content() == markup
    expect(page.locator("img")).to_have_count(0)
    expect(page.locator("script")).to_have_count(2)


def test_the_view_lives_in_the_address_and_the_heading_follows_the_horizon(visit, usual_report):
    page = visit(usual_report)
    page.locator("#search").fill("T0")
    page.locator("#table").get_by_role("button", name="T04").click()
    page.get_by_role("radio", name="5").check()
    page.get_by_role("button", name="Rank").click()
    for come_back in (page.reload, lambda: [page.goto("about:blank"), page.go_back()]):
        come_back()
        expect(page.locator("h1")).to_have_text("Forecast for Friday 15 March 2024")
        expect(page.get_by_role("radio", name="5")).to_be_checked()
        expect(page.locator("#ticker h2")).to_contain_text("T04")
        assert listed(page) == [f"T0{number}" for number in range(10)] and cells(page, "T02")[3] == "+1.00%"
    page.goto(f"{usual_report.as_uri()}?horizon=7&ticker=nobody&sort=nothing")
    expect(page.locator("#ticker h2")).to_contain_text("T29")


def test_the_watchlist_gives_ranks_among_all_and_opens_a_ticker(visit, usual_report):
    watchlist = visit(usual_report).locator("#watchlist")
    assert [row.split("\t")[:2] for row in watchlist.locator("tbody tr").all_inner_texts()] == [
        ["T20", "10"],
        ["T03 삼성전자", "27"],
    ]
    expect(watchlist).to_contain_text("GONE (Gone Holdings) has no forecast")
    watchlist.get_by_role("button", name="T03").click()
    expect(watchlist.page.locator("#ticker h2")).to_contain_text("T03")


def test_terms_are_explained_without_a_mouse(visit, usual_report):
    scores = visit(usual_report).locator(".card", has_text="Only the ensemble is on trial")
    scores.get_by_text("What the columns mean").press("Enter")
    expect(scores.get_by_text("How well each day's ranking matched")).to_be_visible()


def test_the_forecasts_download_whole_with_users_text_kept_as_text(visit, tmp_path, sessions, returns):
    page = visit(finish(tmp_path, sessions, returns, {"T29": '=1+1, "삼성"'}).report())
    page.get_by_role("radio", name="5").check()
    with page.expect_download() as download:
        page.get_by_role("button", name="Download the forecasts").click()
    rows = pd.read_csv(download.value.path(), encoding="utf-8-sig")
    assert len(rows) == 30 and download.value.suggested_filename == "toy-forecasts-2024-03-08.csv"
    assert rows.loc[0, ["ticker", "name", "rank", "horizon", "expected_return"]].tolist() == [
        "T29",
        '\'=1+1, "삼성"',
        1,
        5,
        0.145,
    ]


def overflowing(page):
    """Whatever is cut off, or needs scrolling sideways."""
    return page.evaluate("""() => [...document.querySelectorAll("main :is(.scroll, .card, td, th, td *, .plot canvas)")]
        .filter((node) => node.scrollWidth > node.clientWidth + 1 && node.clientWidth
            || node.getBoundingClientRect().right > node.closest(".card").getBoundingClientRect().right + 1)
        .map((node) => node.outerHTML.slice(0, 120))""")


def test_paper_has_every_row_whole_names_and_whole_charts(visit, usual_report):
    page = visit(usual_report, color_scheme="dark")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    page.emulate_media(media="print")
    # The width of A4 within its margins.
    page.set_viewport_size({"width": 688, "height": 1000})
    assert len(listed(page)) == 30 and overflowing(page) == []


@pytest.mark.parametrize("width", [360, 1200])
def test_no_figure_or_name_is_cut_off_and_the_ranking_can_be_reversed(visit, usual_report, width):
    page = visit(usual_report, width=width)
    expect(page.locator("#table").get_by_text("한국조선해양홀딩스우선주")).to_be_visible()
    assert overflowing(page) == []
    page.get_by_role("button", name="Rank").click()
    assert listed(page)[0] == "T00"


def test_a_cluster_lists_its_members_and_what_they_gained_on_the_market(visit, usual_report, returns):
    page = visit(usual_report)
    gained = math.expm1((returns["T00"] - returns.mean(axis=1))[:AS_OF].iloc[1:].sum())
    assert read_chart(page, "Cluster 0 against") == f"2024-03-08 Cluster 0 {gained:+.1%}".replace(" -", " −")
    page.locator("#cluster-list").get_by_role("button", name="Cluster 1").click()
    expect(page.locator("#cluster .members li")).to_have_count(29)
    expect(page.locator("#cluster-list tr", has_text="Cluster 1").locator("td").first).to_have_text("29")
    page.locator("#cluster").get_by_role("button", name="T05").click()
    expect(page.locator("#ticker h2")).to_have_text("T05 Acme Corp")


def test_a_search_says_why_a_ticker_or_a_company_has_no_forecast(visit, tmp_path, sessions, returns):
    finished = finish(tmp_path, sessions, returns.drop(columns="T09"), {"OLD": "Former Mills"})
    finished.inputs = replace(finished.inputs, panel=finished.save(panel_of(returns), PANEL))
    page = visit(finished.with_skipped([("OLD", "did not trade", None)]).report())
    reasons = {
        "mills": "OLD (Former Mills) has no forecast: did not trade",
        "t09": "does not list it",
        "zzz": "No ticker",
    }
    for typed, reason in reasons.items():
        page.locator("#search").fill(typed)
        expect(page.locator("#unlisted")).to_contain_text(reason)


def test_a_chart_zooms_by_a_drag_or_a_button_and_its_licence_is_in_the_file(visit, usual_report):
    page = visit(usual_report)
    figure = page.locator("#cluster figure")
    whole = read_chart(page, "Cluster 0 against", "Home")
    page.keyboard.press("End")
    figure.get_by_role("button", name="Zoom in").click()
    half = read_chart(page, "Cluster 0 against", "Home")
    box = figure.locator(".u-over").bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + 50)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] * 0.8, box["y"] + 50, steps=4)
    page.mouse.up()
    assert whole < half < read_chart(page, "Cluster 0 against", "Home")
    figure.get_by_role("button", name="Show all").click()
    assert read_chart(page, "Cluster 0 against", "Home") == whole
    assert "Leon Sorokin" in usual_report.read_text("utf-8")
