"""The user's own features: read and computed once for a run, and joined to each fit's built-in ones."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from flows.engine.results import Inputs
from flows.engine.run import Run
from storage.errors import SettingsError
from storage.tables import Refs
from tasks.features.own import add_own_features, build_own_feature, select_own_rows
from tasks.features.own_data import Sources
from tasks.sources.files.listing import scan_files
from tasks.sources.files.task import read_extra


def own_features(run: Run, inputs: Inputs, last: pd.Timestamp) -> Inputs:
    """The inputs with each name in `features.inputs` that is a plug-in, or one of the user's columns."""
    config, plugins, dated = run.config, run.pipeline.plugins, None
    if not config.features.own:
        return inputs
    run.runner.enter("embed")
    if config.extra:
        dated = run.runner.run(
            read_extra, scan_files(Path(config.extra)), inputs.members, inputs.sessions, config.files
        )["extra"]
    sources = Sources(inputs.panel, inputs.cleaned["quality"], inputs.members, inputs.prices.extra, dated)
    for name in config.features.own:
        if ("feature", name) not in plugins and name not in sources.own_columns():
            columns = ", ".join(sources.own_columns()) or "none"
            raise SettingsError(f"features.inputs can't be {name!r}: it is no group, plug-in or column ({columns}).")
    own = {
        name: run.runner.labelled(name).run(build_own_feature, name, plugins.get(("feature", name)), sources, last)
        for name in config.features.own
    }
    return replace(inputs, own=own)


def with_own(run: Run, inputs: Inputs, outputs: Refs) -> Refs:
    """A features stage's outputs, with the user's features in its tables."""
    if not (own := [inputs.own[name]["feature"] for name in run.config.features.own]):
        return outputs
    features = {name: table for name, table in outputs.items() if name.startswith("features")}
    return outputs | run.runner.run(add_own_features, features, run.runner.run(select_own_rows, features, own))
