"""A user's own columns, features and models."""

import os

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from torch import nn

import afterbell
from flows.cli.simulation import OUTLIER
from storage.trials import TrialStore
from tasks.plugins.registry import find_plugin
from tests.flows.desk import QUICK as SETTINGS
from tests.flows.desk import Desk, assert_same_forecasts, ran, rows_of, small_market

START = "2023-10-02"
QUICK = {"train.models": ["mlp"], "train.steps": 40, "train.batch_size": 256, "train.baselines": ["ewma"]}
PLUGINS = """\
import afterbell
from sklearn.linear_model import Ridge

DAYS = 5

@afterbell.feature
def busy(data):
    return data["volume"].rolling(DAYS).mean()

@afterbell.feature
def wide(data):
    return data["high"] / data["low"]

@afterbell.model
def linear():
    return Ridge(alpha=10)
"""
USED = 'plugins = ["research.py"]\nfeatures.inputs = ["+busy", "+wide"]\n' + SETTINGS.replace('"lstm"', '"linear"')


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("plugins")


@pytest.fixture(scope="module")
def bars():
    """With tomorrow's return, and a noisy hint of it that is no more than a good signal."""
    bars = small_market(tickers_per_cluster=8)[0]
    tomorrow = np.log(bars["close"]).groupby(bars["ticker"]).diff(-1).mul(-1).fillna(0)
    own = tomorrow - tomorrow.groupby(bars["date"]).transform("mean")
    noise = np.random.default_rng(0).standard_normal(len(bars))
    return bars.assign(tomorrow=tomorrow, hint=own / own.std() + 4 * noise)


def features_with(home, bars, name, **options):
    settings = {"features.inputs": ["return", name], **options.pop("settings", {})}
    return afterbell.features("us", prices=bars, settings=settings, home=home, **options).set_index(["as_of", "ticker"])


def backtest(home, bars, settings, **options):
    return afterbell.backtest("us", START, prices=bars, fit_once=True, settings=QUICK | settings, home=home, **options)


def test_a_function_becomes_a_scaled_and_ranked_feature_with_its_gaps_filled(home, bars):
    @afterbell.feature
    def huge(data):
        return 1e9 * data["volume"].drop(columns=OUTLIER)

    frame = features_with(home, bars, "huge")
    volumes = bars.set_index(["date", "ticker"])["volume"].drop(OUTLIER, level="ticker")
    assert frame.loc[START, "huge.rank"].corr(volumes[START], method="spearman") == pytest.approx(1)
    assert 0.5 < frame["huge.value"].std() < 2 and frame.filter(like="huge").notna().all(axis=None)
    assert (frame["huge.is_missing"] == (frame.index.get_level_values("ticker") == OUTLIER)).all()


@pytest.mark.parametrize(
    "compute",
    [
        lambda data: data["return"].shift(-1),
        lambda data: data["close"].rolling(5, center=True).mean(),
        lambda data: data["close"] / data["close"].mean(),
        lambda data: data["volume"].rank(),
        lambda data: data["close"].groupby(data["close"].index.to_period("M")).transform("last"),
        lambda data: data["return"].bfill(),
    ],
)
def test_a_function_that_can_see_ahead_is_refused_by_name_with_the_date_that_showed_it(home, bars, compute):
    @afterbell.feature
    def peeks(data):
        return compute(data)

    with pytest.raises(afterbell.PluginError, match=r"feature peeks \(.*\) can see ahead: with the data cut after 202"):
        features_with(home, bars, "peeks")


def test_a_files_other_columns_are_used_only_when_named(home, bars):
    @afterbell.feature
    def hinted(data):
        return data["hint"]

    with pytest.raises(afterbell.PluginError, match=r"test_plugins.py, line \d+: KeyError.*columns.extra"):
        features_with(home, bars, "hinted")
    assert "hinted.rank" in features_with(home, bars, "hinted", settings={"columns.extra": ["hint"]})


def test_a_column_that_predicts_implausibly_well_gets_no_claim_of_skill(home, bars):
    verdict = backtest(home, bars, {"columns.extra": ["tomorrow"], "features.inputs": ["+tomorrow"]}).verdict
    assert "suspected look-ahead" in str(verdict) and not any(claim.has_skill for claim in verdict.claims)


def test_importance_and_ablation_find_the_column_that_holds_a_signal(home, bars):
    result = backtest(
        home, bars, {"columns.extra": ["hint"], "features.inputs": ["volatility", "volume", "hint"]}, ablate="hint"
    )
    assert result.importance["group"].iloc[0] == "hint" and "look-ahead" not in str(result.verdict)
    assert result.ablation.query("metric == 'rank_ic' and horizon == 1")["finding"].item() == "adds"


def test_a_backtest_is_no_evidence_for_other_values_of_a_column(home, bars):
    settings = QUICK | {"columns.extra": ["hint"], "features.inputs": ["return", "hint"]}
    backtest(home, bars, settings)
    nights = (
        afterbell.run("us", prices=bars.assign(hint=sign * bars["hint"]), settings=settings, home=home)
        for sign in (1, -1)
    )
    assert [night.verdict.basis for night in nights] == ["backtest", "none"]


def test_fundamentals_join_by_the_day_on_which_they_were_known_and_are_carried_forward(home, bars):
    seen = []

    @afterbell.feature
    def earnings(data):
        seen.append(data["eps"])
        return data["eps"]

    table = pd.DataFrame(
        {
            "period_end": ["2023-03-31", "2023-06-30", "2023-09-30"],
            # A Saturday, a time after the close, and one before the open.
            "filed": ["2023-05-06", "2023-08-01 16:30", "2023-11-01 08:00"],
            "ticker": OUTLIER.lower(),
            "eps": [1.5, 2.5, 3.5],
        }
    )
    features_with(home, bars, "earnings", extra=table)
    known = seen[0][OUTLIER].dropna()
    assert known.drop_duplicates().rename(lambda day: f"{day:%m-%d}").to_dict() == {
        "05-08": 1.5,
        "08-02": 2.5,
        "11-01": 3.5,
    }
    assert known.index[-1] == bars["date"].max() and seen[0].drop(columns=OUTLIER).isna().all(axis=None)
    with pytest.raises(afterbell.DataError, match="doesn't say when each value was known"):
        features_with(home, bars, "earnings", extra=table.drop(columns="filed"))


def test_a_listings_industries_come_along(home, bars, tmp_path):
    @afterbell.feature
    def is_bank(data):
        return data["industry"] == "Banks"

    tickers = bars["ticker"].unique()
    listing = pd.DataFrame({"ticker": tickers, "industry": np.where(tickers == OUTLIER, "Banks", "Mining")})
    listing.to_csv(tmp_path / "listing.csv", index=False)
    frame = features_with(home, bars, "is_bank", settings={"universe.members": tmp_path / "listing.csv"})
    assert frame.loc[START, "is_bank.value"].idxmax() == OUTLIER


def test_a_feature_that_takes_the_future_from_outside_its_data_is_suspected(home, bars):
    tomorrow = bars.pivot(index="date", columns="ticker", values="tomorrow")

    @afterbell.feature
    def smuggled(data):
        return tomorrow

    verdict = backtest(home, bars, {"features.inputs": ["+smuggled"]}).verdict
    assert "suspected look-ahead" in str(verdict).lower() and not any(claim.has_skill for claim in verdict.claims)


def test_an_estimator_and_a_torch_module_join_the_ensemble_and_are_scored_beside_the_rest(home, bars):
    # The hint is hidden in a product, which the estimator is told of and the reader has too few steps to find.
    sign = np.random.default_rng(1).choice([-1, 1], len(bars))
    bars = bars.assign(sign=sign, hint=bars["hint"] * sign)

    def product(features):
        return (features["hint.value"] * features["sign.value"]).to_frame("product")

    class Named(Ridge):
        def fit(self, features, labels):
            return super().fit(product(features), labels)

        def predict(self, features):
            return super().predict(product(features))

    @afterbell.model
    def named():
        return Named()

    @afterbell.model
    def reader(features):
        return nn.Sequential(nn.Linear(features, 8), nn.Dropout(0.1), nn.Tanh())

    settings = {"columns.extra": ["hint", "sign"], "features.inputs": ["+hint", "+sign"]}
    settings["train.models"] = ["reader", "named"]
    ics = backtest(home, bars, settings).metrics.query("period == 'all' and horizon == 1").set_index("model")["rank_ic"]
    assert ics["named"] > 0.15 and ics["ensemble"] > ics["reader"]


def test_editing_a_plugin_reruns_what_it_touches_and_nothing_else(tmp_path):
    desk = Desk(tmp_path, USED).put(*small_market())

    def rerun(source):
        (desk.folder / "research.py").write_text(source)
        steps = desk.night().runner.completed
        return {f"{step.stage} {step.label}".strip() for step in steps if not step.is_cached}

    assert {"own feature busy", "own feature wide", "train linear"} <= rerun(PLUGINS)
    assert not any(name.startswith(("own", "train", "forecast")) for name in rerun("# A comment.\n" + PLUGINS))
    edited = rerun(PLUGINS.replace("alpha=10", "alpha=20"))
    assert "train linear" in edited and not edited & {"train mlp", "own feature busy", "features"}
    edited = rerun(PLUGINS.replace("DAYS = 5", "DAYS = 9"))
    assert {"own feature busy", "train mlp"} <= edited and not edited & {"own feature wide", "features"}
    with pytest.raises(afterbell.PluginError, match=r"model linear failed at .*research.py, line 16: NameError"):
        rerun(PLUGINS.replace("Ridge(alpha", "Rigde(alpha"))


def test_a_plugin_may_be_annotated_with_names_that_exist_only_for_a_type_checker(tmp_path):
    source = "import afterbell\n@afterbell.model\nclass own:\n    size: Absent\n    def __init__(self, n: Absent): ..."
    found = []
    for name, text in {"one.py": source, "two.py": "\n\n" + source}.items():
        (tmp_path / name).write_text(text)
        found.append(find_plugin("model", "own", [tmp_path / name]))
    assert found[0].takes_arguments and found[0].digest == found[1].digest


def test_an_edit_to_a_classs_annotation_changes_the_plugins_digest(tmp_path):
    digests = set()
    for kind in ("int", "float"):
        (tmp_path / "own.py").write_text(f"import afterbell\n@afterbell.model\nclass own:\n    size: {kind}")
        digests.add(find_plugin("model", "own", [tmp_path / "own.py"]).digest)
    assert len(digests) == 2


def test_a_night_with_plugins_equals_its_backtest_and_later_bars_leave_its_fit_cached(tmp_path):
    bars, news = small_market()
    desk = Desk(tmp_path, USED).put(bars[bars["date"] <= "2024-03-20"], news)
    (desk.folder / "research.py").write_text(PLUGINS)
    night = rows_of(desk.night(as_of="2024-03-20"))
    replayed = desk.put(bars, news).backtest("2024-03-01")
    assert "train" not in ran(replayed)
    assert_same_forecasts(night, rows_of(replayed).query("as_of <= '2024-03-20' <= as_of"))


def test_only_unlabelled_trials_are_pruned(tmp_path):
    desk = Desk(tmp_path).put(*small_market())
    for label in ("kept", ""):
        afterbell.run("us", "2024-03-20", label=label, home=tmp_path)
    trials = TrialStore.of(desk.folder).trials()
    assert len(trials) == 2
    for trial in trials:
        os.utime(trial.folder, (0, 0))
    afterbell.run("us", "2024-03-21", label="later", home=tmp_path)
    assert [trial.name for trial in TrialStore.of(desk.folder).trials()] == ["kept", "later"]
