"""Writes a commented afterbell.toml from the settings model."""

import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import tomlkit
from pydantic import BaseModel

from flows.home import SETTINGS_FILE, pipeline_folder
from flows.pipeline import is_set_up, validate
from flows.presets import PRESETS, preset
from storage.atomic import replacing
from storage.errors import SettingsError

HEADER = """\
# A setting that is commented out has the value shown, from the market's preset.
# Paths are relative to this file. With `prices` set, the preset's feeds are off.
"""


def init_pipeline(name: str, home: Path, market: str | None) -> Path:
    folder = pipeline_folder(name, home)
    if is_set_up(folder):
        raise SettingsError(f"{folder / SETTINGS_FILE} already exists: edit it, or choose another name.")
    market = validate({"market": market or (name if name in PRESETS else "us")}).market
    lines, current = [HEADER], ""
    for section, key, value, meaning in describe_settings(validate(preset(market, is_live=True))):
        if section != current:
            lines.append(f"[{section}]")
        current = section
        lines += [
            *(f"# {line}" for line in textwrap.wrap(meaning, 110)),
            f"{'# ' * (key != 'market')}{key} = {value}\n",
        ]
    with replacing(folder / SETTINGS_FILE) as partial:
        partial.write_text("\n".join(lines), encoding="utf-8")
    return folder / SETTINGS_FILE


def describe_settings(settings: BaseModel, section: str = "") -> Iterator[tuple[str, str, str, str]]:
    """Each setting's section, key, value in TOML, and meaning."""
    for key, field in type(settings).model_fields.items():
        value = getattr(settings, key)
        if isinstance(value, BaseModel):
            yield from describe_settings(value, key)
        else:
            choices = f" Choices: {', '.join(found)}." if (found := _choices(field.annotation)) else ""
            yield section, key, tomlkit.item(value).as_string(), f"{field.description}{choices}"


def _choices(annotation: Any) -> tuple[str, ...]:
    if get_origin(annotation) is list:
        return _choices(get_args(annotation)[0])
    return get_args(annotation) if get_origin(annotation) is Literal else ()
