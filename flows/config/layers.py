"""Finds a pipeline and puts its settings together: the preset yields to the file, and the file to what a run sets."""

import difflib
import os
import re
import tomllib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import takewhile
from pathlib import Path
from typing import Any, Literal, get_args

from platformdirs import user_data_path
from pydantic import ValidationError

from flows.config.model import PRESETS, Config, preset
from storage.errors import SettingsError
from tasks.features.settings import Group
from tasks.plugins.registry import Kind, Plugin, find_plugin, plugin_names
from tasks.settings import write_list
from tasks.train.settings import Member

SETTINGS_FILE = "afterbell.toml"
DEMO = "demo"


def find_home(home: str | os.PathLike[str] | None = None) -> Path:
    return Path(home or os.environ.get("AFTERBELL_HOME") or user_data_path("afterbell", False)).expanduser().resolve()


def pipeline_folder(name: str, home: Path) -> Path:
    if not re.fullmatch(r"\w[\w-]{0,63}", name):
        raise SettingsError(f"{name!r} can't name a pipeline: use up to 64 letters, digits, - and _.")
    return home / name


Layer = dict[str, Any]
Lines = Sequence[str] | str
PLUGIN_LISTS: dict[Kind, str] = {"feature": "features.inputs", "model": "train.models"}
BUILT_IN: dict[Kind, tuple[str, ...]] = {"feature": get_args(Group), "model": get_args(Member)}
RunKind = Literal["published", "trial", "backtest"]
OWNER_ONLY = 0o600


@dataclass(frozen=True)
class Pipeline:
    name: str
    folder: Path
    config: Config
    # What this run set.
    overrides: Layer
    # A digest of the outside scores that stand in for the models, if any do.
    signal: str = ""

    @cached_property
    def plugins(self) -> dict[tuple[Kind, str], Plugin]:
        """The plug-ins that the settings name. This runs the plug-in files."""
        config, files, found = self.config, [*map(Path, self.config.plugins)], {}
        for kind, key in PLUGIN_LISTS.items():
            for name in getattr(config, key.partition(".")[0]).own:
                if plugin := find_plugin(kind, name, files):
                    found[kind, name] = plugin
                elif kind == "model" or not (config.extra or name in config.columns.extra):
                    known = [*BUILT_IN[kind], *plugin_names(kind, files)]
                    near = difflib.get_close_matches(name, known, 1)
                    hint = (
                        f"did you mean {near[0]}?"
                        if near
                        else f"declare it with @afterbell.{kind}, or use {', '.join(known)}."
                    )
                    raise SettingsError(f"{key} can't be {name!r}: {hint}")
        return found


def load_pipeline(name: str, home: Path, settings: Layer | None = None, overrides: Lines = ()) -> Pipeline:
    folder = pipeline_folder(name, home)
    saved = read_settings_file(folder / SETTINGS_FILE) if is_set_up(folder) else {}
    if saved.get("notify", {}).get("webhook"):
        # Its URL is a secret. The file may be read-only, or someone else's.
        with suppress(OSError):
            (folder / SETTINGS_FILE).chmod((folder / SETTINGS_FILE).stat().st_mode & OWNER_ONLY)
    if not is_set_up(folder) and name not in PRESETS:
        raise SettingsError(f"There is no pipeline {name} in {home}: use us, kr or jp, or run: afterbell init {name}")
    given = run_layer(settings, overrides)
    pipeline = Pipeline(name, folder, compose(name if name in PRESETS else "us", saved, given), given)
    if not pipeline.config.plugins:
        # With no code to run, a misspelt name is found at once.
        pipeline.plugins  # noqa: B018
    return pipeline


def kind_of(
    overrides: Lines = (), as_of: str = "", start: str = "", label: str = "", config_file: str = "", **_: Any
) -> RunKind:
    """What a flow's parameters ask for. Only a run that sets no date, label or setting publishes."""
    if start:
        return "backtest"
    return "trial" if as_of or label or config_file or _lines(overrides) else "published"


def run_layer(settings: Layer | None, overrides: Lines) -> Layer:
    """What a run sets: as values, and over those in lines of section.key=value."""
    return _with_absolute_paths(reduce(merge, map(_parse_override, _lines(overrides)), settings or {}), Path.cwd())


def read_run_file(path: str | Path | None) -> Layer:
    """A run's own file of settings, if it has one. Only the pipeline's file says whom to notify."""
    return {key: value for key, value in (read_settings_file(Path(path)) if path else {}).items() if key != "notify"}


def _lines(overrides: Lines) -> list[str]:
    return [line for line in (overrides.splitlines() if isinstance(overrides, str) else overrides) if line.strip()]


def compose(market: str, saved: Layer, given: Layer) -> Config:
    layers = merge(saved, given)
    for key in PLUGIN_LISTS.values():
        section, _, field = key.partition(".")
        names: list[str] = []
        for layer in ({}, saved, given):
            if field in layer.get(section, {}) or not names:
                listed = getattr(getattr(validate({section: layer.get(section, {})}), section), field)
                names = [*(names if listed[0].startswith("+") else []), *(name.removeprefix("+") for name in listed)]
        layers = merge(layers, {section: {field: list(dict.fromkeys(names))}})
    own = validate({"market": market} | layers)
    return validate(merge(preset(own.market, is_live=not own.prices), layers))


def is_set_up(folder: Path) -> bool:
    return (folder / SETTINGS_FILE).is_file()


def read_toml(path: Path) -> Layer:
    return tomllib.loads(path.read_text(encoding="utf-8-sig"))


def read_settings_file(path: Path) -> Layer:
    """The file's settings, checked, with its paths taken as relative to its own folder."""
    try:
        layer = read_toml(path)
    except OSError as error:
        raise SettingsError(f"{path} can't be read: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise SettingsError(f"{path} is not in UTF-8, as TOML must be: save it again with that encoding.") from error
    except ValueError as error:
        hint = "Put tickers in quotes, and Windows paths in single quotes."
        raise SettingsError(f"{path} is not valid TOML: {error}. {hint}") from error
    validate(layer, f"{path}: ")
    return _with_absolute_paths(layer, path.absolute().parent)


def flatten(layer: Layer, prefix: str = "") -> dict[str, Any]:
    """Each value under its section.key."""
    flat: dict[str, Any] = {}
    for key, value in layer.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else {f"{prefix}{key}": value}
    return flat


def nest(key: str, value: Any) -> Layer:
    *sections, field = key.split(".")
    return reduce(lambda inner, section: {section: inner}, reversed(sections), Layer({field: value}))


def as_overrides(layer: Layer) -> list[str]:
    return [f"{key}={write_list(value) if isinstance(value, list) else value}" for key, value in flatten(layer).items()]


def merge(base: Layer, top: Layer) -> Layer:
    nested = (key for key in base.keys() & top.keys() if isinstance(base[key], dict) and isinstance(top[key], dict))
    return base | top | {key: merge(base[key], top[key]) for key in nested}


def validate(layer: Layer, where: str = "") -> Config:
    try:
        return Config.model_validate(layer)
    except ValidationError as error:
        first = error.errors()[0]
        # What follows a position in a list is the name of a type.
        key = ".".join(takewhile(lambda part: isinstance(part, str), first["loc"]))  # type: ignore[arg-type]
        if first["type"] == "extra_forbidden":
            known = list(flatten(Config().model_dump()))
            near = [name for name in known if name.endswith(f".{key}")] or difflib.get_close_matches(key, known, 1)
            hint = f"did you mean {near[0]}?" if near else "afterbell init lists them all."
            raise SettingsError(f"{where}{key} is not a setting: {hint}") from None
        if first["type"] == "model_type":
            raise SettingsError(f"{where}{key} is a section: set one of its keys, as {key}.KEY.") from None
        problem = first["msg"].removeprefix("Value error, ").replace("Input should", "it should")
        raise SettingsError(f"{where}{key} can't be {first['input']!r}: {problem}.") from None


def _parse_override(line: str) -> Layer:
    """A line of section.key=value. The value stays text until its field reads it, so 005930 stays a ticker."""
    key, equals, value = line.partition("=")
    if not equals:
        raise SettingsError(f"--set {line} has no value: write --set section.key=value.")
    return nest(key.strip(), value.strip())


def _with_absolute_paths(layer: Layer, base: Path) -> Layer:
    """The layer with its paths resolved from `base`, since a scheduled run's working folder is a throwaway."""

    def absolute(path: str) -> str:
        return os.path.normpath(base / Path(path).expanduser())

    config = validate(layer)
    paths: Layer = {key: absolute(path) for key in ("prices", "news", "extra") if (path := getattr(config, key))}
    if config.plugins:
        paths["plugins"] = [*map(absolute, config.plugins)]
    if config.universe.file:
        paths["universe"] = {"members": absolute(config.universe.members)}
    if "model" in config.text.model_fields_set and Path(absolute(config.text.model)).is_dir():
        paths["text"] = {"model": absolute(config.text.model)}
    return merge(layer, paths)
