import pandas as pd
import pytest

from storage.schemas.text import NEWS
from tasks.embed.headlines import date_headlines


@pytest.fixture
def dated(as_ref, sessions_of):
    def run(rows, calendar="XNYS"):
        frame = pd.DataFrame(rows, columns=NEWS.names)
        for column in ("published_at", "first_seen"):
            frame[column] = pd.to_datetime(frame[column], utc=True, format="ISO8601")
        return date_headlines(as_ref(frame, NEWS), sessions_of(calendar))

    return run


@pytest.mark.parametrize(
    ("published", "first_seen", "session"),
    [
        ("2024-03-05 15:59:59-05:00", None, "2024-03-05"),
        ("2024-03-05 16:00:00-05:00", None, "2024-03-06"),
        ("2024-03-05 03:00:00-05:00", None, "2024-03-05"),
        ("2024-03-28 17:00:00-04:00", None, "2024-04-01"),  # before Good Friday
        ("2024-11-29 13:30:00-05:00", None, "2024-12-02"),  # after a half day's close
        ("2024-03-05 12:00:00-05:00", "2024-03-06 09:29:59-05:00", "2024-03-05"),
        ("2024-03-05 12:00:00-05:00", "2024-03-06 09:30:00-05:00", "2024-03-06"),
        ("2024-03-05 12:00:00-05:00", "2024-03-10 12:00:00-04:00", "2024-03-08"),  # seen on a Sunday
        ("2024-03-05 17:00:00-05:00", "2024-03-05 12:00:00-05:00", "2024-03-06"),  # seen before its own stamp
    ],
)
def test_a_text_counts_from_the_first_session_whose_forecast_could_have_used_it(dated, published, first_seen, session):
    assert dated([("A", "text", published, first_seen)]).table["date"].tolist() == [pd.Timestamp(session)]


def test_seoul_s_morning_belongs_to_seoul_s_day(dated):
    headlines = dated(
        [(None, "개장", "2024-03-04 23:00:00Z", None), (None, "마감", "2024-03-05 06:34:00Z", None)], "XKRX"
    )
    assert headlines.table["date"].tolist() == [pd.Timestamp("2024-03-05"), pd.Timestamp("2024-03-06")]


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
