import pandas as pd

from tasks.sources.calendar import list_sessions


def test_korea_closes_for_constitution_day_from_2026_and_for_the_2028_election(cache):
    days = pd.DatetimeIndex(list_sessions.execute(cache, "XKRX", [], 2033)[0]["sessions"].read()["date"])
    closed = pd.bdate_range("2025-01-01", "2033-12-31").difference(days)
    assert list(closed[closed.month == 7].day) == [17, 19, 17, 17, 17, 17, 19, 18]
    assert closed[closed.month == 7][0].year == 2026
    assert pd.Timestamp("2028-04-12") in closed
