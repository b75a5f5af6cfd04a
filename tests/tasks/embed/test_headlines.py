import pandas as pd
import pytest

from storage.schemas.text import NEWS
from tasks.embed.deadline import Deadline
from tasks.embed.headlines import date_headlines


@pytest.fixture
def dated(as_ref, sessions_of):
    def run(rows, calendar="XNYS", deadline="17:30", unlisted=()):
        frame = pd.DataFrame(rows, columns=NEWS.names)
        for column in ("published_at", "first_seen"):
            frame[column] = pd.to_datetime(frame[column], utc=True, format="ISO8601")
        return date_headlines(as_ref(frame, NEWS), sessions_of(calendar), Deadline(deadline, unlisted))

    return run


def sessions_in(headlines):
    """Each text's session, in the order given, with a + if it came after the close."""
    table = headlines.table.sort_values("row")
    return [f"{day:%m-%d}{'+' * is_late}" for day, is_late in zip(table["date"], table["is_after_close"], strict=True)]


@pytest.mark.parametrize(
    ("deadline", "published", "session"),
    [
        ("17:30", "2024-03-05 03:00:00-05:00", "03-05"),
        ("17:30", "2024-03-05 15:59:59-05:00", "03-05"),
        ("17:30", "2024-03-05 16:00:00-05:00", "03-05+"),
        ("17:30", "2024-03-05 17:29:59-05:00", "03-05+"),
        ("17:30", "2024-03-05 17:30:00-05:00", "03-06"),
        ("17:30", "2024-03-11 21:45:00Z", "03-12"),  # the first session of summer time
        ("17:30", "2024-03-08 21:45:00Z", "03-08+"),
        ("17:30", "2024-03-09 12:00:00-05:00", "03-11"),  # a Saturday
        ("17:30", "2024-11-29 13:30:00-05:00", "11-29+"),  # after a half day's close
        ("17:30", "2024-03-05 23:59:59.999999-05:00", "03-06"),  # a date and no time
        ("close", "2024-03-05 16:00:00-05:00", "03-06"),
        ("close", "2024-03-28 17:00:00-04:00", "04-01"),  # before Good Friday
        ("close", "2024-11-29 13:30:00-05:00", "12-02"),
        ("09:00", "2024-03-06 08:59:59-05:00", "03-05+"),
        ("09:00", "2024-03-06 09:00:00-05:00", "03-06"),
        ("09:00", "2024-03-11 08:59:59-04:00", "03-08+"),  # over the weekend that the clocks change
        ("09:00", "2024-03-11 09:00:00-04:00", "03-11"),
        ("09:00", "2024-04-01 08:00:00-04:00", "03-28+"),
        ("09:00", "2024-03-05 23:59:59.999999-05:00", "03-05"),  # the price may have answered it
        ("09:00", "2024-03-09 23:59:59.999999-05:00", "03-08+"),
        ("09:30", "2024-03-06 09:29:59-05:00", "03-05+"),
        ("09:31", "2024-03-06 09:30:30-05:00", "03-06"),  # never past the open
        ("12:00", "2024-03-05 15:00:00-05:00", "03-05"),  # nor before the close
    ],
)
def test_a_text_counts_from_the_first_session_whose_deadline_is_after_it(dated, deadline, published, session):
    assert sessions_in(dated([("A", "text", published, None)], deadline=deadline)) == [session]


def test_a_morning_deadline_does_not_pass_a_session_that_the_calendar_lacks(dated):
    rows = [("A", time, f"2024-03-29 {time}-04:00", None) for time in ("08:00", "10:00")]
    assert sessions_in(dated(rows, deadline="09:00", unlisted=(pd.Timestamp("2024-03-29"),))) == ["03-28+", "04-01"]


@pytest.mark.parametrize(
    ("published", "first_seen", "session"),
    [
        ("03-05 17:00", "03-05 17:34", "03-05+"),
        ("03-05 17:32", "03-05 17:34", "03-06"),
        ("03-05 12:00", "03-06 09:29", "03-05"),
        ("03-05 12:00", "03-06 09:30", "03-06"),
        ("03-05 17:00", "03-06 17:31", "03-06"),  # the next day's price has answered it
        ("03-01 12:00", "03-03 12:00", "03-01"),  # seen on a Sunday
        ("03-05 18:00", "03-05 12:00", "03-06"),  # seen before its own stamp
    ],
)
def test_a_collected_story_must_have_been_seen_before_the_next_open(dated, published, first_seen, session):
    assert sessions_in(dated([("A", "text", f"2024-{published}-05:00", f"2024-{first_seen}-05:00")])) == [session]


@pytest.mark.parametrize(
    ("runs", "final"),
    [
        (["03-05 17:30", "03-06 17:30"], 0),
        (["03-05 17:30", "03-05 18:10", "03-06 08:00", "03-06 17:30"], 0),  # later runs add nothing to the night
        (["03-05 16:40", "03-06 17:30"], 0),  # only a run before the deadline
        (["03-05 16:40", "03-05 17:30", "03-05 22:00"], 1),
        (["03-05 17:27", "03-05 22:00"], 0),  # a run across the deadline
        (["03-05 23:00", "03-06 17:30"], 0),
    ],
)
def test_a_night_reads_the_stories_that_a_later_backtest_gives_it(dated, runs, final):
    published = pd.date_range("2024-03-05 14:00-05:00", "2024-03-05 19:00-05:00", freq="2min")
    rows, nights = {}, []
    for start in runs:
        # A run takes eight minutes over its tickers, and the feeds list every third story hours late.
        for number, time in enumerate(published):
            seen = pd.Timestamp(f"2024-{start}-05:00") + pd.Timedelta(minutes=number % 9)
            if time + pd.Timedelta(hours=3 * (number % 3 == 0)) <= seen:
                rows.setdefault(number, (f"T{number % 9}", str(number), time, seen))
        table = dated(list(rows.values())).table
        table = table[table["date"] == "2024-03-05"]
        nights.append(sorted(zip(table["published_at"], table["is_after_close"], strict=True)))
    assert nights[final] == nights[-1] and nights[final][-1][1]
    assert max(nights[-1])[0] < pd.Timestamp("2024-03-05 17:30-05:00")


def test_the_deadline_is_on_the_exchange_s_own_clock(dated):
    times = "2024-03-04 23:00Z", "2024-03-05 06:34Z", "2024-03-05 11:30Z"
    assert sessions_in(dated([(None, time, time, None) for time in times], "XKRX", "20:30")) == [
        "03-05",
        "03-05+",
        "03-06",
    ]


def test_text_with_no_session_is_counted_and_left_out(dated):
    headlines = dated([("A", "text", time, None) for time in ("1970-01-01", "2099-01-01", None)])
    assert headlines.table.empty
    assert headlines.outside_calendar == 3


def test_blank_texts_and_repeats_within_a_ticker_s_session_are_dropped(dated):
    rows = [("A", text, "2024-03-05 14:00", None) for text in (None, "", " \n", "same")]
    rows += [
        ("A", "same", "2024-03-05 13:00", None),
        ("B", "same", "2024-03-05", None),
        ("A", "same", "2024-03-06", None),
    ]
    assert dated(rows).rows().tolist() == [4, 5, 6]
