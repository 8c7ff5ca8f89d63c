"""The system's libpfm4, which knows the native event names of many CPUs."""

import functools
import os
from collections.abc import Iterator
from typing import Any, NamedTuple

from hwmon.kernel.libc import ffi

LIBRARY = "libpfm.so.4"

PFM_OS_PERF_EVENT = 1
PFM_PLM0, PFM_PLM3 = 1, 8
PFM_PMU_TYPE_CORE, PFM_PMU_TYPE_UNCORE = 1, 2
PFM_ATTR_UMASK = 1
PFM_ERR_NOTFOUND = -4
_MOST_PMUS = 2048  # PFM_PMU_MAX grows with each release.


class EncodingError(Exception):
    """libpfm4 knows the event, but not these unit masks or modifiers."""


class NativePmu(NamedTuple):
    name: str
    description: str
    is_core: bool
    first_event: int


class Encoding(NamedTuple):
    """The fields of perf_event_attr that select the event; `flags` holds the exclude bits."""

    type: int
    config: int
    config1: int
    config2: int
    flags: int
    pmu: NativePmu
    description: str


class NativeEvent(NamedTuple):
    """`unit_masks` maps each one's name to its description."""

    name: str
    description: str
    unit_masks: dict[str, str]


@functools.cache
def _library() -> Any:
    try:
        library = ffi.dlopen(LIBRARY)
    except OSError:
        return None
    library.pfm_initialize()  # After a failure it simply knows no PMU.
    return library


def is_installed() -> bool:
    return _library() is not None


def _new(kind: str) -> Any:
    return ffi.new(f"{kind} *", {"size": ffi.sizeof(kind)})


def _text(pointer: Any) -> str:
    return os.fsdecode(ffi.string(pointer)) if pointer else ""


@functools.cache
def _pmus() -> dict[int, NativePmu]:
    found = {}
    info = _new("pfm_pmu_info_t")
    for number in range(_MOST_PMUS if is_installed() else 0):
        present = _library().pfm_get_pmu_info(number, info) == 0 and info.flags & 1
        if present and info.type in (PFM_PMU_TYPE_CORE, PFM_PMU_TYPE_UNCORE):
            is_core = info.type == PFM_PMU_TYPE_CORE
            found[number] = NativePmu(_text(info.name), _text(info.desc), is_core, info.first_event)
    return found


def pmus() -> list[NativePmu]:
    """The hardware PMUs that libpfm4 recognises here."""
    return list(_pmus().values())


def _event_info(index: int) -> Any:
    info = _new("pfm_event_info_t")
    _library().pfm_get_event_info(index, PFM_OS_PERF_EVENT, info)
    return info


def events(pmu: NativePmu) -> Iterator[NativeEvent]:
    index = pmu.first_event
    attribute = _new("pfm_event_attr_info_t")
    while index != -1:
        info = _event_info(index)
        unit_masks = {}
        for number in range(info.nattrs):
            _library().pfm_get_event_attr_info(index, number, PFM_OS_PERF_EVENT, attribute)
            if attribute.type == PFM_ATTR_UMASK:
                unit_masks[_text(attribute.name)] = _text(attribute.desc)
        yield NativeEvent(_text(info.name), _text(info.desc), unit_masks)
        index = _library().pfm_get_event_next(index)


def encode(name: str) -> Encoding | None:
    """None unless `name` is an event of a hardware PMU. Raises EncodingError."""
    if not _pmus():
        return None
    attr = ffi.new("perf_event_attr_t *")
    request = _new("pfm_perf_encode_arg_t")
    request.attr = attr
    levels = PFM_PLM0 | PFM_PLM3
    status = _library().pfm_get_os_event_encoding(os.fsencode(name), levels, PFM_OS_PERF_EVENT, request)
    if status == PFM_ERR_NOTFOUND:
        return None
    if status != 0:
        raise EncodingError(_text(_library().pfm_strerror(status)))
    info = _event_info(request.idx)
    if info.pmu not in _pmus():
        return None
    pmu = _pmus()[info.pmu]
    return Encoding(attr.type, attr.config, attr.config1, attr.config2, attr.flags, pmu, _text(info.desc))
