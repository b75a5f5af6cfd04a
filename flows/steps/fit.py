"""The middle steps: the text's vectors, the fit at a cutoff, and the forecasts from it."""

from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from threading import Thread

import pandas as pd

from flows.config import Config
from flows.engine.housekeeping import VECTORS
from flows.engine.results import Fit, Forecasts, Inputs, Period, Recent, Text
from flows.engine.run import Run, step
from flows.steps.live import bars_for_fit
from flows.steps.own import with_own
from storage.errors import TextModelError
from storage.notes import note, warning
from storage.tables import Ref, Refs
from tasks.cluster.task import cluster_tickers
from tasks.embed.deadline import Deadline
from tasks.embed.settings import AT_CLOSE
from tasks.embed.spec import EncoderSpec, describe_encoder
from tasks.embed.task import embed_news, embed_shard, recall_text
from tasks.features.task import build_features, build_recent_features, period_table
from tasks.forecast.task import Trained, fit_ensemble, members_of
from tasks.forecast.task import forecast as make_forecasts
from tasks.history.cutoff import period_start
from tasks.history.task import cut_history, cut_text
from tasks.history.warm_start import full_fit_cutoff
from tasks.outliers.task import find_outliers
from tasks.panel.task import build_panel, panel_through
from tasks.sources.calendar import exchange_timezone
from tasks.train.task import ModelSpec, train_model, update_model


def import_torch_early(config: Config, then: Callable[[], object] = lambda: None) -> None:
    """Spends an idle core on the second or two that importing takes, if this process will run a network."""

    def load() -> None:
        import_module("tasks.train.trainer")
        then()

    has_network = any(ModelSpec.of(name, config.train, None).is_network for name in config.train.models)
    if has_network and not config.dask.cluster:
        # Not a daemon: an exit in the middle of this import would crash.
        Thread(target=load, daemon=False).start()


def cutoff_of_fit(run: Run, inputs: Inputs, period: Period) -> pd.Timestamp:
    """The cutoff of the full fit that the period's models start from."""
    if period.is_only_fit or not run.config.warm_start:
        return period.cutoff(inputs)
    return full_fit_cutoff(inputs.panel, inputs.members, inputs.news, inputs.days, period.start)


@step
def embed(run: Run, inputs: Inputs, cutoff: pd.Timestamp, last: pd.Timestamp) -> Text | None:
    if not inputs.news:
        run.own_notes.append(note("no text"))
        return None
    vectors, deadline = run.runner.cache.root / VECTORS, _deadline(run, inputs, last)
    try:
        encoder = describe_encoder(run.config.text, cutoff)
        _embed_in_shards(run, inputs.news, encoder, vectors)
        text = run.runner.run(embed_news, inputs.news, inputs.sessions, deadline, encoder, vectors)
    except TextModelError as error:
        text = run.runner.run(recall_text, inputs.news, inputs.sessions, deadline, run.config.text, cutoff, vectors)
        kind = "text recalled" if text["daily"].rows else "text model failed"
        run.own_notes.append(warning(kind, cause=str(error).rstrip(".")))
    return Text(text["daily"], text["headlines"]) if text["daily"].rows else None


@step
def history(run: Run, inputs: Inputs, text: Text | None, cutoff: pd.Timestamp) -> Refs:
    panel = panel_through(_panel_for_fit(run, inputs, cutoff), cutoff)
    past = run.runner.run(cut_history, panel, inputs.members, inputs.sessions, cutoff, run.config.universe.top)
    return past | run.runner.run(cut_text, text.daily if text else None, past["history"], cutoff)


@step
def outliers(run: Run, history: Refs) -> Refs:
    return run.runner.run(find_outliers, history["history"], run.config.outliers)


@step
def cluster(run: Run, history: Refs, outliers: Refs) -> Refs:
    return run.runner.run(cluster_tickers, history["returns"], outliers, run.config.cluster, run.config.seed)


@step
def features(run: Run, inputs: Inputs, history: Refs, outliers: Refs, clusters: Refs) -> Refs:
    settings = run.config.features.built_in()
    return with_own(
        run, inputs, run.runner.run(build_features, history, outliers["screen"], clusters["clusters"], settings)
    )


@step
def train(run: Run, features: Refs) -> Trained:
    config = run.config
    names = dict.fromkeys([*config.train.models, *config.train.baselines])
    specs = [ModelSpec.of(name, config.train, run.pipeline.plugins.get(("model", name))) for name in names]
    training = [
        run.runner.labelled(spec.name).submit(train_model, features["features"], spec, config.horizons, config.seed)
        for spec in specs
    ]
    return [(spec, wait()) for spec, wait in zip(specs, training, strict=True)]


def recent_features(run: Run, inputs: Inputs, text: Text | None, fit: Fit, periods: list[Period]) -> Recent:
    """For every refit period since the cutoff, computed once."""
    run.runner.enter("forecast")
    config, tables = run.config, fit.outliers | fit.clusters | fit.features
    earlier = inputs.days[(inputs.days > fit.cutoff) & (inputs.days < periods[-1].start)].to_series()
    ends = [*earlier.groupby(lambda day: period_start(day, config.refit)).max(), periods[-1].last]
    recent = run.runner.run(
        build_recent_features,
        inputs.panel,
        inputs.members,
        inputs.sessions,
        text.daily if text and fit.uses_text() else None,
        {name: tables[name] for name in ("screen", "clusters", "groups", "projection")},
        ends,
        config.train.window,
        config.universe.top,
    )
    recent = with_own(run, inputs, recent)
    features, quotes = ({end: recent[period_table(name, end)] for end in ends} for name in ("features", "quotes"))
    return Recent(features, quotes, recent["skipped"])


def update(run: Run, fit: Fit, recent: Recent, cutoff: pd.Timestamp) -> Trained:
    """The fit's models, once its members have learned from the sessions up to a later cutoff."""
    if cutoff == fit.cutoff:
        return fit.models
    features, config = recent.through(cutoff), run.config
    calls = {
        spec.name: update_model.bind(refs, features, fit.cutoff, spec, config.horizons, config.seed)
        for spec, refs in fit.models
        if spec.is_member
    }
    updated = run.runner.run_together(update_model, calls)
    return [(spec, refs | updated.get(spec.name, {})) for spec, refs in fit.models]


def ensemble(run: Run, models: Trained) -> Ref:
    return run.runner.run(fit_ensemble, members_of(models), run.config.horizons)["ensembles"]


@step
def forecast(run: Run, inputs: Inputs, text: Text | None, fit: Fit, recent: Recent, period: Period) -> Forecasts:
    cutoff, features, quotes = period.cutoff(inputs), recent.through(period.last), recent.quotes[period.last]
    models = update(run, fit, recent, cutoff)
    ensembles = ensemble(run, models)
    made = run.runner.run(
        make_forecasts, features, quotes, models, ensembles, inputs.sessions, run.config.horizons, cutoff, period.first
    )
    return Forecasts(made["forecasts"], recent.skipped, text, fit, cutoff, period.last, models, ensembles, features)


def _deadline(run: Run, inputs: Inputs, day: pd.Timestamp) -> Deadline:
    """The run's deadline for text, with a warning if that of `day` is not what the user may take it for."""
    unlisted = inputs.days.difference(pd.DatetimeIndex(inputs.sessions.read(["date"])["date"]))
    deadline = Deadline(run.config.text.deadline, tuple(unlisted))
    schedule = deadline.schedule(inputs.sessions)
    for moment in schedule.loc[schedule["date"] == day, "deadline"]:
        local = moment.tz_convert(exchange_timezone(inputs.sessions))
        if deadline.time not in (AT_CLOSE, f"{local:%H:%M}"):
            run.own_notes.append(warning("deadline in session", time=deadline.time))
        if run.now < moment:
            run.own_notes.append(warning("before deadline", as_of=day, deadline=f"{local:%Y-%m-%d %H:%M %Z}"))
    return deadline


def _embed_in_shards(run: Run, news: Ref, encoder: EncoderSpec, vectors: Path) -> None:
    """Fills the vector store from every lane at once, so that the embed stage finds its work done."""
    if (shards := run.runner.executor.lanes) > 1 and encoder.cutoff is None:
        pending = [
            run.runner.labelled(f"{shard + 1} of {shards}").submit(embed_shard, news, encoder, vectors, shard, shards)
            for shard in range(shards)
        ]
        for wait in pending:
            wait()


def _panel_for_fit(run: Run, inputs: Inputs, cutoff: pd.Timestamp) -> Refs:
    bars = inputs.prices.bars if run.config.refit_on_corrections else bars_for_fit(run.runner, inputs.prices, cutoff)
    if bars == inputs.prices.bars:
        return inputs.cleaned
    return run.runner.labelled("as fitted").run(build_panel, bars, inputs.sessions, run.config.exclude)
