"""One of a logger's files, held open so that no rename can swap it for another."""

import gzip
import os
import shutil
import tempfile
import weakref
import zlib
from functools import cached_property
from pathlib import Path

from consumers.cursor import Mark
from online_lr.utils.files import WITNESS_BYTES, digest, witnesses


class LogFile:
    """It is closed when the last reference to it goes."""

    def __init__(self, path: Path) -> None:
        self._stored, self.path = self._own(os.open(path, os.O_RDONLY)), path
        self.inode = os.fstat(self._stored).st_ino
        self.is_compressed = path.suffix == ".gz"

    def _own(self, descriptor: int) -> int:
        weakref.finalize(self, os.close, descriptor)
        return descriptor

    @property
    def stored(self) -> os.stat_result:
        return os.fstat(self._stored)

    @property
    def modified(self) -> int:
        return self.stored.st_mtime_ns

    @cached_property
    def descriptor(self) -> int:
        """Of its text. A file that is still being compressed has none yet."""
        if not self.is_compressed:
            return self._stored
        with tempfile.TemporaryFile() as text, open(self._stored, "rb", closefd=False) as packed:
            try:
                shutil.copyfileobj(gzip.GzipFile(fileobj=packed), text)
            except EOFError, gzip.BadGzipFile, zlib.error:
                text.truncate(0)
            return self._own(os.dup(text.fileno()))

    @property
    def size(self) -> int:
        return os.fstat(self.descriptor).st_size

    def read(self, offset: int, size: int) -> bytes:
        return os.pread(self.descriptor, size, offset)

    def holds(self, mark: Mark) -> bool:
        """Whether it begins with what `mark` has read."""
        found = tuple(map(digest, witnesses(self.descriptor, mark.offset)))
        return found == (mark.head, mark.edge)

    def is_start_of(self, other: LogFile) -> bool:
        size = self.size
        return witnesses(self.descriptor, size) == witnesses(other.descriptor, size)

    def form(self) -> bytes:
        """The punctuation of its first line, which the files of one feed have in common."""
        line = self.read(0, WITNESS_BYTES).partition(b"\n")[0]
        return bytes(each for each in line if each in b',;|\t"{}[]')
