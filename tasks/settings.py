"""The base of every stage's settings."""

import csv
import io
from typing import Annotated, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

Item = TypeVar("Item")


def _split_commas(value: object) -> object:
    if not isinstance(value, str):
        return value
    [items] = csv.reader([value.removeprefix("[").removesuffix("]").replace("\n", ",")], skipinitialspace=True)
    return [item.strip() for item in items if item.strip()]


def write_list(items: list[object]) -> str:
    """A list as CommaList reads it back."""
    line = io.StringIO()
    csv.writer(line, lineterminator="").writerow(items)
    return line.getvalue()


# A list that may also be written "a,b", as on the command line.
CommaList = Annotated[list[Item], BeforeValidator(_split_commas)]
# A plug-in or a column of the user's, in a list of names. A list that starts with +NAME adds to the one below it.
OwnName = Annotated[str, Field(pattern=r"^\+?[^+.]{1,64}$")]


class Settings(BaseModel):
    """A group of settings. A field's docstring is its help in the settings file and the manual."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        use_attribute_docstrings=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
    )
