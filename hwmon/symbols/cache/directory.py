"""The cache's files. Each is written whole and then renamed, so any number of runs may share them."""

import contextlib
import os
import stat

import xxhash

MOST_BYTES, MOST_ENTRIES = 256 << 20, 2000
LARGEST_ENTRY = MOST_BYTES // 4

_CHECKSUM_SIZE = 16
_OPEN_TO_OTHERS = stat.S_IRWXG | stat.S_IRWXO


def chosen_directory() -> str:
    """Empty if there is to be no cache."""
    if (chosen := os.environ.get("HWMON_CACHE_DIR")) is not None:
        return chosen and os.path.expanduser(chosen)
    xdg = os.environ.get("XDG_CACHE_HOME", "")
    base = existing = xdg if os.path.isabs(xdg) else os.path.expanduser("~/.cache")
    if not os.path.isabs(base):  # The user has no home.
        return ""
    while not os.path.exists(existing):
        existing = os.path.dirname(existing)
    # sudo may keep the caller's HOME, in which root must leave nothing that the caller cannot remove.
    is_anothers = os.geteuid() == 0 and os.stat(existing).st_uid != 0
    return "" if is_anothers else os.path.join(base, "hwmon")


def _is_private(status: os.stat_result) -> bool:
    return status.st_uid == os.geteuid() and not status.st_mode & _OPEN_TO_OTHERS


def _checksum(name: str, data: bytes) -> bytes:
    """It covers the name too, so that an entry is no use under another."""
    checksum = xxhash.xxh3_128(name.encode())
    checksum.update(data)
    return checksum.digest()


class CacheDirectory:
    """It keeps to a folder of the user's own inside `path`, which may be shared or hold other things."""

    def __init__(self, path: str) -> None:
        self._folder = os.path.join(path, f"user-{os.geteuid()}")

    def read(self, name: str) -> bytes | None:
        """None unless the entry is whole, and is one that this user wrote."""
        with contextlib.suppress(OSError):
            descriptor = os.open(
                os.path.join(self._folder, name), os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
            )
            try:
                status = os.fstat(descriptor)
                if not (_is_private(status) and status.st_size <= _CHECKSUM_SIZE + LARGEST_ENTRY):
                    return None
                checksum, data = os.read(descriptor, _CHECKSUM_SIZE), os.read(descriptor, status.st_size)
                with contextlib.suppress(OSError):  # A cache that is only readable still serves.
                    os.utime(descriptor)
            finally:
                os.close(descriptor)
            return data if checksum == _checksum(name, data) else None
        return None

    def write(self, entries: dict[str, bytes]) -> None:
        with contextlib.suppress(OSError):
            os.makedirs(os.path.dirname(self._folder), 0o700, exist_ok=True)
            with contextlib.suppress(FileExistsError):
                os.mkdir(self._folder, 0o700)
            folder = os.open(self._folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
            try:
                if _is_private(os.fstat(folder)):
                    for name, data in entries.items():
                        _write_entry(folder, name, data)
                    _drop_least_used(folder)
            finally:
                os.close(folder)


def _write_entry(folder: int, name: str, data: bytes) -> None:
    if len(data) > LARGEST_ENTRY:
        return
    draft = f"{name}.{os.urandom(8).hex()}"  # Ranks on different hosts may have the same PID.
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder), "wb") as file:
            file.write(_checksum(name, data))
            file.write(data)
        os.replace(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
    except OSError:
        os.unlink(draft, dir_fd=folder)


def _drop_least_used(folder: int) -> None:
    """Keep the folder within its limits. This also removes the drafts of runs that were killed."""
    entries = []
    for name in os.listdir(folder):
        with contextlib.suppress(FileNotFoundError):  # Another run has just dropped it.
            status = os.stat(name, dir_fd=folder, follow_symlinks=False)
            entries.append((status.st_mtime_ns, status.st_size, name))
    total = 0
    for number, (_, size, name) in enumerate(sorted(entries, reverse=True), start=1):
        total += size
        if total > MOST_BYTES or number > MOST_ENTRIES:
            with contextlib.suppress(OSError):
                os.unlink(name, dir_fd=folder)
