from types import SimpleNamespace

import pandas as pd
import pytest

from flows.engine.runner import Runner
from flows.steps.live import fetch_news, stored_news
from storage.news import NewsStore
from storage.schemas.market import BARS, MEMBERS
from storage.schemas.text import NEWS
from tasks.sources.news import collect as collecting
from tasks.sources.news.settings import PRESET_FEEDS, FeedSettings
from tasks.sources.news.task import join_news
from tests.notes import worded
from tests.standin.nights import messages


def utc(time):
    return pd.Timestamp(time, tz="UTC")


@pytest.fixture
def collect(nights, standin, as_ref):
    def run(now, **feeds):
        standin.day = now[:10]
        standin.requests.clear()
        names = [stock.name for stock in standin.stocks.values()]
        members = pd.DataFrame({"date": pd.Timestamp("2024-03-01"), "ticker": list(standin.stocks), "name": names})
        settings = FeedSettings(requests_per_second=10_000, **feeds)
        bars = pd.concat({ticker: stock.bars for ticker, stock in standin.stocks.items()}, names=["ticker"])
        market = as_ref(members.assign(industry=None), MEMBERS), as_ref(bars.reset_index().assign(adj_close=None), BARS)
        return fetch_news(Runner(nights.cache), nights.folder, *market, settings, utc(now))

    return run


@pytest.mark.parametrize(
    ("market", "ticker", "name", "title"),
    [
        ("us", "BRK-B", "Berkshire", "Profit <doubles> & more"),
        ("kr", "005930", "삼성E&A", "실적 개선"),
        ("jp", "7203.T", "トヨタ", "最高益"),
    ],
)
def test_each_preset_collects_news_of_its_members_and_of_the_market(
    nights, standin, collect, market, ticker, name, title
):
    nights.list(ticker)[0].name = name
    standin.publish(ticker, title, "2024-03-04 05:00")
    standin.publish(None, "Stocks rise", "2024-03-04 06:00")
    news = collect("2024-03-04 22:00", **PRESET_FEEDS[market])["news"]
    assert news.arrow().schema == NEWS
    assert {(row["ticker"], row["text"], row["published_at"].hour) for row in news.arrow().to_pylist()} == {
        (ticker, title, 5),
        (None, "Stocks rise", 6),
    }


def test_a_story_is_kept_once_with_its_first_sighting_even_after_the_feed_drops_it(nights, standin, collect):
    nights.list("AAA")
    feeds = {"yahoo": True, "urls": ["https://news.google.com/rss/search?q={name}"]}
    standin.publish("AAA", "Week ahead", "2024-03-04 12:00")
    standin.publish("AAA", "Dropped later", "2024-03-04 13:00")
    collect("2024-03-04 22:00", **feeds)
    standin.stories.pop()
    standin.publish("AAA", "Week  Ahead", "2024-03-05 09:00")
    standin.publish("AAA", "Week ahead", "2024-03-11 12:00")
    collect("2024-03-05 22:00", **feeds)
    news = collect("2024-03-11 22:00", **feeds)["news"]
    assert [(row.text, row.first_seen.day) for row in news.read().itertuples()] == [
        ("Week ahead", 4),
        ("Dropped later", 4),
        ("Week ahead", 11),
    ]
    standin.requests.clear()
    assert stored_news(Runner(nights.cache), nights.folder)["news"].digest == news.digest
    assert collect("2024-03-11 22:10", **feeds)["news"].digest == news.digest
    assert standin.requests == []


def test_yahoos_stories_about_other_companies_are_left_out(nights, standin, collect):
    nights.list("AAA")
    standin.publish("AAA", "A rival's day", "2024-03-04 12:00", about=["BBB"])
    assert collect("2024-03-04 22:00", yahoo=True)["news"].rows == 0


@pytest.mark.parametrize("fault", [429, 500, "hang"])
def test_an_outage_is_a_warning_and_the_stored_news_still_comes(nights, standin, collect, fault):
    nights.list(*"ABCDEFGH")
    standin.publish("A", "Old news", "2024-03-04 12:00")
    collect("2024-03-04 22:00", yahoo=True)
    standin.fail("news", fault)
    feeds = {"yahoo": True, "urls": ["https://news.google.com/rss/search?q=all&key=SECRET"]}
    outputs = collect("2024-03-05 22:00", **feeds, timeout_seconds=0.1)
    assert list(outputs["news"].read()["text"]) == ["Old news"]
    assert worded(outputs["notes"])["is_warning"].sum() == 2
    assert "failed for 5 request(s)" in messages(outputs) and "SECRET" not in messages(outputs)


def test_members_left_out_for_lack_of_time_come_first_next_time(nights, standin, collect):
    for stock in nights.list("AAA", "BBB", "CCC"):
        stock.bars["volume"] = 0.0
    asked = []
    for day in range(4, 8):
        outputs = collect(f"2024-03-0{day} 22:00", yahoo=True, budget_minutes=1e-9)
        asked += standin.asked("news")
    assert asked == ["AAA", "BBB", "CCC", "AAA"]
    assert "not read for 2 member(s)" in messages(outputs)


@pytest.mark.parametrize(
    ("written", "published"),
    [
        ("2024-03-04T16:30:00-05:00", "2024-03-04 21:30"),
        ("Mon, 04 Mar 2024 16:30:00 EST", "2024-03-04 21:30"),
        ("Mon, 04 Mar 2024 21:30 GMT", "2024-03-04 21:30"),
        ("Mon, 04 Mar 2024 16:30:00 KST", "2024-03-04 07:30"),
        ("2024-03-04 16:30:00", "2024-03-04 22:00"),
        ("2024-03-04", "2024-03-04 22:00"),
        ("yesterday", "2024-03-04 22:00"),
    ],
)
def test_an_atom_entry_with_no_certain_time_counts_from_its_first_sighting(
    nights, standin, collect, written, published
):
    nights.list("AAA")
    standin.pages["atom"] = (
        '<?xml version="1.0" encoding="EUC-KR"?><feed xmlns="http://www.w3.org/2005/Atom"><entry>'
        f'<title type="html">&lt;b&gt;삼성&lt;/b&gt; &amp;amp; Co</title><updated>{written}</updated></entry></feed>'
    ).encode("euc-kr")
    for now in ("2024-03-04 22:00", "2024-03-12 22:00"):
        news = collect(now, urls=[f"{standin.address}/atom"])["news"].read()
    assert list(news["text"]) == ["삼성 & Co"]
    assert news["published_at"][0].floor("min") == utc(published)


def test_a_page_that_is_no_feed_and_a_damaged_file_are_warnings(nights, standin, collect):
    nights.list("AAA")
    standin.pages["login"] = "<html><title>Log in</title></html>"
    (nights.folder / "news/stories").mkdir(parents=True)
    (nights.folder / "news/stories/old.parquet").write_bytes(b"PAR1")
    message = messages(collect("2024-03-04 22:00", urls=[f"{standin.address}/login"]))
    assert "unreadable reply" in message and "old.parquet can't be read" in message


@pytest.mark.parametrize(
    "url", ["file:///etc/passwd", "https://{name}/rss", "https://a.example/{symbol}", "https://a.example/}"]
)
def test_a_bad_template_is_refused_with_the_settings(url):
    with pytest.raises(ValueError, match="urls"):
        FeedSettings(urls=[url])


def test_the_users_news_and_collected_news_become_one_table(cache, as_ref):
    story = {"ticker": "AAA", "published_at": utc("2024-03-04")}
    own = as_ref(pd.DataFrame([{**story, "text": "Mine", "first_seen": None}]), NEWS)
    collected = as_ref(pd.DataFrame([{**story, "text": "Found", "first_seen": utc("2024-03-05")}]), NEWS)
    news = join_news.execute(cache, own, collected)[0]["news"].read()
    assert list(news["text"]) == ["Mine", "Found"] and list(news["first_seen"].isna()) == [True, False]


def test_blank_and_broken_titles_cost_nothing(nights, standin, collect):
    nights.list("AAA")
    for title in (None, " ", "Record high \ud83d"):
        standin.publish("AAA", title, "2024-03-04 12:00")
    assert list(collect("2024-03-04 22:00", yahoo=True)["news"].read()["text"]) == ["Record high"]


def test_the_most_traded_are_read_every_night_and_the_rest_miss_no_story(nights, standin, collect, monkeypatch):
    stocks = nights.list(*(f"{code}.T" for code in range(7201, 7216)))
    stocks[10].bars["volume"] *= 100
    # Each request takes a minute, so a night has time for three of the 15.
    monkeypatch.setattr(collecting, "time", SimpleNamespace(monotonic=lambda: 60 * len(standin.requests)))
    feeds = {"urls": PRESET_FEEDS["jp"]["urls"][:1], "budget_minutes": 3}
    published = set()
    for number, day in enumerate(pd.bdate_range("2024-03-04", periods=15)):
        for ticker in nights.tickers if number < 2 else []:
            standin.publish(ticker, f"Story {number}", day)
            published.add((ticker, f"Story {number}"))
        standin.fail("news", 500, times=3 if number == 5 else 0)
        news = collect(f"{day:%Y-%m-%d} 08:00", **feeds)["news"].read()
        assert standin.asked("news")[0].startswith("7211 ") and len(standin.asked("news")) == 3
    assert set(zip(news["ticker"], news["text"], strict=True)) == published


def rss_with(title, doctype="", encoding="utf-8"):
    items = f"<item><title>{title}</title></item><item><title>Fine</title></item>"
    prolog = f'<?xml version="1.0" encoding="{encoding}"?>\n{doctype}\n'
    return f'{prolog}<rss version="2.0"><channel>{items}</channel></rss>'.encode(encoding)


@pytest.mark.parametrize(
    ("page", "kept", "cause"),
    [
        (rss_with("&a;" * 9, f'<!DOCTYPE rss [\n<!ENTITY a "{"x" * 999}">\n]>'), [], "large or nested entities"),
        (rss_with("&b;", '<!DOCTYPE rss [<!ENTITY a "x"><!ENTITY b "&a;&a;">]>', "utf-16"), [], "or nested entities"),
        (rss_with("x" * 5_000_000), [], "limit of 5,000,000 bytes"),
        (rss_with("x" * 100_001), ["Fine"], "limit of 100,000 characters"),
        (rss_with("A&dot;B", '<!DOCTYPE rss [\n<!ENTITY dot "&#183;">\n]>'), ["A·B", "Fine"], "Collected 2 new"),
    ],
    ids=["large entity", "nested entity", "large reply", "long headline", "harmless entity"],
)
def test_a_feed_past_a_limit_costs_only_itself(nights, standin, collect, page, kept, cause):
    nights.list("AAA")
    standin.pages["feed"] = page
    standin.publish("AAA", "Other", "2024-03-04 12:00")
    outputs = collect("2024-03-04 22:00", yahoo=True, urls=[f"{standin.address}/feed"])
    assert sorted(outputs["news"].read()["text"]) == [*kept, "Other"]
    assert cause in messages(outputs)


def test_a_store_that_holds_an_oversized_headline_gives_the_rest(nights):
    seen = utc("2024-03-04")
    stories = pd.DataFrame({"ticker": "AAA", "text": ["x" * 100_001, "Fine"], "published_at": seen, "first_seen": seen})
    NewsStore.of(nights.folder).add(stories.assign(url=None))
    outputs = stored_news(Runner(nights.cache), nights.folder)
    assert list(outputs["news"].read()["text"]) == ["Fine"]
    assert "Left out 1 stored headline" in messages(outputs)
