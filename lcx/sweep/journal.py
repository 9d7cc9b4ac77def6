"""Optuna's journal, made safe against a writer that is killed."""

import os
from typing import Any

from optuna.storages import JournalStorage
from optuna.storages.journal import JournalFileBackend

from lcx.core.errors import UserError
from lcx.sweep.folder import SweepFolder


class _MendingLock:
    """A lock that cuts off half-written lines. Optuna's does not, and stalls for 30 s after its holder dies."""

    def __init__(self, folder: SweepFolder) -> None:
        self.folder = folder

    def acquire(self) -> bool:
        self.folder.lock.acquire()
        with self.folder.journal_file.open("rb+") as journal:
            journal.seek(max(0, journal.seek(0, os.SEEK_END) - 1))
            if journal.read() not in (b"", b"\n"):
                journal.seek(0)
                journal.truncate(journal.read().rfind(b"\n") + 1)
        return True

    def release(self) -> None:
        self.folder.lock.release()


def open_journal(folder: SweepFolder) -> JournalStorage:
    lock: Any = _MendingLock(folder)  # Optuna does not export its locks' base class
    try:
        return JournalStorage(JournalFileBackend(str(folder.journal_file), lock))
    except ValueError as error:
        raise UserError(f"{folder.journal_file} is damaged: {error}. Restore it from a copy.") from error
