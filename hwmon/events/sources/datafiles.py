"""The tables under data/: what hwmon knows about CPU models, and the named sets."""

import functools
import os
import re
import tomllib
from collections.abc import Mapping
from typing import Any, NamedTuple

from hwmon.events import syntax
from hwmon.kernel import sysfs


class CpuModel(NamedTuple):
    name: str
    ids: str
    source: str
    codes: Mapping[str, int] = {}
    derived: Mapping[str, str] = {}
    per_thread: str = ""


class SetVariant(NamedTuple):
    description: str
    source: str
    events: str
    optional: str = ""
    metrics: Mapping[str, str] = {}

    def names(self) -> list[str]:
        return [typed.name for group in syntax.parse_set(f"{self.events},{self.optional}") for typed in group]


def _load(name: str) -> dict[str, Any]:
    with open(os.path.join(os.path.dirname(__file__), "data", name), "rb") as file:
        return tomllib.load(file)


def all_cpu_models() -> list[CpuModel]:
    return [CpuModel(**entry) for entry in _load("cpus.toml")["cpu"]]


@functools.cache
def cpu_models() -> list[CpuModel]:
    """The entries that apply to this CPU, most specific first."""
    return [model for model in all_cpu_models() if re.fullmatch(model.ids, sysfs.cpu_id())]


@functools.cache
def named_sets() -> dict[str, list[SetVariant]]:
    return {name: [SetVariant(**entry) for entry in entries] for name, entries in _load("sets.toml").items()}
