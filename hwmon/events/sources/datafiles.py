"""The tables under data/: what hwmon knows about CPU models, and the named sets."""

import functools
import os
import re
import tomllib
from collections.abc import Mapping
from typing import Any, NamedTuple

from hwmon.events import syntax
from hwmon.kernel import sysfs

_SVE_LENGTH = "proc/sys/abi/sve_default_vector_length"


class CpuModel(NamedTuple):
    name: str
    ids: str
    source: str
    codes: Mapping[str, int] = {}
    derived: Mapping[str, str] = {}
    per_thread: str = ""
    if_listed: str = ""
    sve_bytes: int = 0

    def applies(self) -> bool:
        if not re.fullmatch(self.ids, sysfs.cpu_id()):
            return False
        if self.sve_bytes and sysfs.read(_SVE_LENGTH) not in (None, str(self.sve_bytes)):
            return False
        return not self.if_listed or any(self.if_listed in pmu.event_names() for pmu in sysfs.core_pmus())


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
    return [model for model in all_cpu_models() if model.applies()]


@functools.cache
def named_sets() -> dict[str, list[SetVariant]]:
    return {name: [SetVariant(**entry) for entry in entries] for name, entries in _load("sets.toml").items()}
