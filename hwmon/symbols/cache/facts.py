"""An entry holds the answers to questions about one file. It is named after all that those depend on."""

import contextlib
import functools
import os
from collections.abc import Sequence

import msgspec
import xxhash

from hwmon.symbols.cache.directory import LARGEST_ENTRY, CacheDirectory
from hwmon.symbols.elf.reader import Contents

_CHUNK = 1 << 18
_PACKAGE = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
_ANSWERING_CODE = ("symbols", "triggers/patch", "kernel", "phrases.py", "result.py", "_version.py")

Answers = dict[bytes, msgspec.Raw]
_answers = msgspec.msgpack.Decoder(Answers)


@functools.cache
def own_version() -> bytes:
    """A digest of the code that gives the answers, since the version's number does not follow each change."""
    digest = xxhash.xxh3_128()
    paths = [os.path.join(_PACKAGE, name) for name in _ANSWERING_CODE]
    for path in paths:
        if path.endswith((".py", ".bin")):
            with open(path, "rb", buffering=0) as file:
                digest.update(file.read())
        elif not path.endswith("__pycache__") and os.path.isdir(path):
            paths += (f"{path}/{name}" for name in sorted(os.listdir(path)))
    return digest.digest()


def _digest(contents: Contents) -> bytes:
    """It covers every byte: a copy may keep a file's size and times, and a patched file its build ID."""
    digest = xxhash.xxh3_128()
    for offset in range(0, contents.size, _CHUNK):
        digest.update(contents.read(offset, min(_CHUNK, contents.size - offset)))
    return digest.digest()


class Facts:
    """`files` are the binary and its debug files. Questions and answers are MessagePack."""

    def __init__(self, directory: CacheDirectory, files: Sequence[Contents]) -> None:
        self.name = xxhash.xxh3_128_hexdigest(b"".join([own_version(), *map(_digest, files)]))
        self.is_in_doubt = False
        """Something could not be read, so the answers may differ from those of another run."""
        self._directory = directory
        self._files = files
        self._stored = self._read()
        self._used: Answers = {}
        self.learnt = self._saved = 0
        """How many answers this run has worked out."""

    def recall(self, question: bytes) -> msgspec.Raw | None:
        key = xxhash.xxh3_128_digest(question)
        if (answer := self._stored.get(key)) is not None:
            self._used[key] = answer
        return answer

    def learn(self, question: bytes, answer: bytes) -> None:
        self._used[xxhash.xxh3_128_digest(question)] = msgspec.Raw(answer)
        self.learnt += 1

    @property
    def sure_answers(self) -> Answers:
        return {} if self.is_in_doubt else self._used

    def adopt(self, answers: Answers) -> None:
        """Take in the answers that a helper has worked out."""
        self.learnt += len(answers.keys() - self._used.keys())
        self._stored |= answers
        self._used |= answers

    def new_entry(self) -> bytes | None:
        """With what other runs have added meanwhile, if that fits. None if there is nothing to save."""
        has_news = self.learnt > self._saved
        self._saved = self.learnt
        if not has_news or self.is_in_doubt or not all(file.is_unchanged() for file in self._files):
            return None
        entry = msgspec.msgpack.encode(self._read() | self._used)
        return entry if len(entry) <= LARGEST_ENTRY else msgspec.msgpack.encode(self._used)

    def _read(self) -> Answers:
        with contextlib.suppress(msgspec.DecodeError):
            return _answers.decode(self._directory.read(self.name) or b"")
        return {}
