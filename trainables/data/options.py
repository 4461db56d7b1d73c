"""How the user's data is to be read. Each field is an option of every command that takes DATA."""

import os
import re
from typing import Any, Self

from pydantic import Field, ValidationError

from ...spaces.errors import InputError, suggestion
from ...spaces.settings import Frozen


class DataOptions(Frozen):
    path_column: str | None = Field(None, min_length=1)
    label_column: str | None = Field(None, min_length=1)
    group_column: str | None = Field(None, min_length=1)
    # The folder in which a table's files are.
    images: str | None = Field(None, min_length=1)
    # A regular expression. File names in which it finds the same text are one group.
    group_by: str | None = Field(None, min_length=1)
    allow_leaks: bool = False

    @classmethod
    def of(cls, **given: Any) -> Self:
        """Check a caller's keywords. The result means the same in any working folder."""
        for name in given:
            if name not in cls.model_fields:
                raise InputError(f'no option "{name}"; {suggestion(name, cls.model_fields)}')
        if isinstance(images := given.get("images"), str | os.PathLike) and images != "":
            text = os.fspath(images)
            is_uri = "://" in text
            given["images"] = text if is_uri else os.path.abspath(os.path.expanduser(text))
        try:
            options = cls(**given)
            re.compile(options.group_by or "")
        except ValidationError as error:
            first = error.errors()[0]
            raise InputError(f"{flag(str(first['loc'][0]))}: {first['msg']}") from None
        except re.error as error:
            raise InputError(
                f'--group-by: "{given["group_by"]}" is not a regular expression ({error}); '
                "for names such as leaf12_a.jpg, give '^(leaf\\d+)_'"
            ) from None
        return options


def flag(field: str) -> str:
    return "--" + field.replace("_", "-")
