"""What outlives a worker's process: its name, and how far it is with each batch."""

import fcntl
import hashlib
import os
import socket
import time
import uuid
from pathlib import Path

from outrigger_trainer.command import CommandError

KEPT_SECONDS = 7 * 24 * 3600


class StateFolder:
    """One process holds it at a time. The lock goes with the process, however that ends."""

    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._lock = (self.path / "lock").open("w")
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            self._lock.close()
            raise
        name = self.path / "name"
        if not name.exists():
            self._replace(name, f"{socket.gethostname()[:64]}-{uuid.uuid4().hex[:8]}".encode())
        self.worker_name = name.read_text().strip()

    @classmethod
    def claim(cls, path: Path | None) -> "StateFolder":
        """The given folder, or else the first in the user's cache that no worker holds."""
        number = 0
        while True:
            tried = path or _cache() / "trainer" / str(number)
            try:
                return cls(tried)
            except BlockingIOError as error:
                if path:
                    raise CommandError(
                        f"another worker is using {path}; give each its own --state-dir"
                    ) from error
            except OSError as error:
                raise _unwritable(tried, error) from error
            number += 1

    def load(self, batch: str) -> bytes | None:
        file = self._file(batch)
        return file.read_bytes() if file.exists() else None

    def save(self, batch: str, progress: bytes) -> None:
        try:
            self._replace(self._file(batch), progress)
        except OSError as error:
            raise _unwritable(self.path, error) from error

    def discard(self, batch: str) -> None:
        self._file(batch).unlink(missing_ok=True)

    def discard_old(self) -> None:
        """Removes the progress of batches that never came back."""
        for file in self.path.glob("*.progress"):
            if time.time() - file.stat().st_mtime > KEPT_SECONDS:
                file.unlink()

    def _file(self, batch: str) -> Path:
        return self.path / f"{hashlib.sha256(batch.encode()).hexdigest()[:32]}.progress"

    def _replace(self, file: Path, content: bytes) -> None:
        """A kill at any moment leaves the old content or the new."""
        with (self.path / "partial").open("wb") as partial:
            partial.write(content)
            partial.flush()
            os.fsync(partial.fileno())
        os.replace(partial.name, file)


def _cache() -> Path:
    users = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("OUTRIGGER_CACHE_DIR") or users / "outrigger")


def _unwritable(path: Path, error: OSError) -> CommandError:
    return CommandError(f"cannot write to {path} ({error}); make room, or pass another --state-dir")
