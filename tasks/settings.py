"""The base of every stage's settings."""

from typing import Annotated, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict

Item = TypeVar("Item")


def _split_commas(value: object) -> object:
    return [item.strip() for item in value.split(",") if item.strip()] if isinstance(value, str) else value


# A list that may also be written "a,b", as on the command line.
CommaList = Annotated[list[Item], BeforeValidator(_split_commas)]


class Settings(BaseModel):
    """A field's docstring is its help in the settings file, the manual and the Prefect UI."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True, allow_inf_nan=False)
