import io

import pandas as pd
import pyarrow as pa
import pytest
from rich.cells import cell_len
from rich.console import Console

from flows.cli.tables import ablation_table, forecast_table, metrics_table, verdict_panel
from storage.notes import note, warning
from storage.schemas.evaluation import METRICS, VERDICT
from tests.tasks.evaluate.markets import forecasts_of


def shown(renderable):
    console = Console(file=io.StringIO(), width=80)
    console.print(renderable)
    return console.file.getvalue()


def night(expected, horizons=(1, 5)):
    cells = pd.DataFrame(expected, pd.to_datetime(["2024-03-04"]))
    return pd.concat(forecasts_of(cells, horizon=horizon) for horizon in horizons)


def test_many_tickers_show_as_the_top_and_the_bottom():
    rows = night({f"T{n:02}": n / 1000 for n in range(30)})
    text = shown(forecast_table(pd.concat([rows, rows.assign(model="mlp", score=-rows["score"])]), {}, 2))
    assert [line.split()[0] for line in text.splitlines() if line[1:3].isdigit()] == ["T29", "T28", "T01", "T00"]
    assert "for 2024-03-05" in text
    assert "of 30 tickers" in text


def test_a_few_tickers_show_every_horizon_and_need_no_score():
    text = shown(forecast_table(night({"AAPL": 0.01}).assign(is_outlier=True), {}, 5))
    assert [line.split()[:4] for line in text.splitlines() if "AAPL" in line] == [
        ["AAPL*", days, "100.00", "101.01"] for days in "15"
    ]
    assert "Score" not in text


@pytest.mark.parametrize("tickers", [1, 30])
@pytest.mark.parametrize("expected", [0.0, 0.00001])
def test_returns_that_were_shrunk_to_zero_are_explained(tickers, expected):
    text = shown(forecast_table(night({f"T{n:02}": expected for n in range(tickers)}), {}, 2))
    assert ("did not clearly beat no change" in " ".join(text.split())) == (expected == 0)


@pytest.mark.parametrize("horizons", [(1,), (1, 5)])
def test_long_names_give_way_to_the_figures_at_80_columns(horizons):
    rows = night({"005930": -0.1234}, horizons).assign(close=1_234_000.0, predicted_close=1_090_750.0, score=-0.12)
    lines = shown(forecast_table(rows, {"005930": "삼성전자 주식회사" * 9}, 5)).splitlines()
    assert len(lines) == 3 + len(horizons)
    assert max(map(cell_len, lines)) <= 80
    assert all(cell in lines[-1] for cell in ("005930", "삼성", "1,234,000", "1,090,750", "-12.34%", "-0.12"))


def test_outside_text_is_never_markup_or_a_terminal_command():
    text = shown(forecast_table(night({"[/b]": 0.01}, [1]), {"[/b]": "[red]\x1b[2J\u202e:cat:"}, 5))
    row = warning("text", text="model [/x]\x9b1m").row() | {"basis": "none", "topic": "warning"}
    verdict = pa.Table.from_pylist([note("no intervals").row() | {"basis": "none", "topic": "basis"}, row], VERDICT)
    text += shown(verdict_panel(verdict))
    assert all(literal in text for literal in ("[/b]", "[red] [2J :cat:", "Warning: model [/x] 1m"))


def test_metrics_lead_with_the_ensemble_and_fit_80_columns():
    metrics = pd.DataFrame({"model": ["zero", "stacked-lstm", "ensemble"]}).reindex(columns=METRICS.names)
    metrics = metrics.assign(horizon=5, period="all", sessions=500, start=pd.Timestamp(2023, 1, 3))
    metrics = metrics.assign(end=metrics["start"], r2_vs_zero=-0.0012)
    metrics.loc[1:, ["rank_ic", "rank_ic_t", "rank_ic_open", "long_short_net"]] = [-0.123, -12.3, -0.045, -1.5]
    metrics.loc[1:, ["direction_accuracy", "pinball_vs_ewma", "coverage_80"]] = [0.512, 0.951, 0.801]
    ensemble, member, zero = (line.split() for line in shown(metrics_table(metrics)).splitlines() if "-0.0012" in line)
    assert " ".join(ensemble) == "ensemble 5 -0.123 -12.3 -0.045 -0.0012 51.2% 0.951 80.1% -150%"
    assert (member[0], zero[:3]) == ("stacked-lstm", ["zero", "5", "-"])


def test_an_ablation_row_fits_one_line():
    row = {"group": "clusters", "metric": "long_short_net", "horizon": 5, "t": -1.23, "finding": "no detectable effect"}
    text = shown(ablation_table(pd.DataFrame([row | {"with_group": -0.00012341, "without_group": -0.00045671}])))
    assert "clusters long_short_net 5 -0.0001234 -0.0004567 -1.2 not detectable" in " ".join(text.split())
