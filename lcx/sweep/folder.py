"""The sweep folder: its record, and the leases by which processes on any machine share it."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from filelock import SoftFileLease, Timeout

from lcx.config.migration import FORMAT, migrated
from lcx.config.overrides import Tree
from lcx.core.errors import UserError
from lcx.core.files import lies_in, write_text
from lcx.records.folder import RunFolder, read_stored_json

LEASE_SECONDS = 60
"""How long another machine's process may be silent before it counts as dead. One here is seen to die at once."""


@dataclass(frozen=True, kw_only=True)
class TrialRecord:
    number: int
    contestant: str | None
    state: str
    params: dict[str, Any]
    run_id: str | None
    values: dict[str, float]
    """The objectives, as means over the seeds. A pruned trial has the last point of its curve."""
    fit_seconds: float | None
    error: str | None
    runs: list[str]
    """A folder for each seed, relative to the sweep's."""

    @property
    def name(self) -> str:
        return trial_name(self.contestant, self.number)


@dataclass(frozen=True, kw_only=True)
class SweepRecord:
    """What sweep.json holds."""

    name: str
    sweep_id: str
    status: str = "running"
    objective: dict[str, str]
    best: TrialRecord | None = None
    winners: list[TrialRecord] = field(default_factory=list)
    """The best trial of each contestant, or else the trials of the Pareto front."""
    finals: list[str] = field(default_factory=list)
    """The folders of a contest's runs on fresh seeds."""
    trials: list[TrialRecord] = field(default_factory=list)
    definition: dict[str, Any]
    config: Tree
    data_hash: str
    data_hashes: dict[str, str] = field(default_factory=dict)
    """The data's hash at each point at which the space was checked."""


class SweepFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser().absolute()
        self.record_file = self.path / "sweep.json"
        self.journal_file = self.path / "journal.log"
        self.best_file = self.path / "best.yaml"
        self.figures = self.path / "figures"
        self.leases = self.path / ".leases"
        self.lock = self._lease("sweep")
        """Held while the journal or the record is written, and while a trial is claimed."""
        self._claims: dict[str, SoftFileLease] = {}

    def run(self, relative: str) -> RunFolder:
        """The folder of a trial or a final. Its name may come from a stranger's sweep.json."""
        if not lies_in(self.path / relative, self.path):
            raise UserError(f"The run {relative} lies outside the sweep's folder, {self.path}. Move it in there.")
        return RunFolder(self.path / relative)

    def runs(self) -> list[RunFolder]:
        """The folders of its trials and finals, which lie up to three levels down."""
        patterns = [f"{kind}/{'*/' * depth}result.json" for kind in ("trials", "finals") for depth in (1, 2, 3)]
        return [RunFolder(file.parent) for pattern in patterns for file in self.path.glob(pattern)]

    def require_vacant(self) -> None:
        for name in ("journal.log", "best.yaml", "figures", "trials", "finals", "result.json"):
            if (self.path / name).exists() and not self.record_file.exists():
                raise UserError(f"{self.path} holds {name}, but no sweep. Choose another --dir.")

    @contextmanager
    def created(self) -> Iterator[None]:
        """Create the folder, and hold its lock."""
        try:
            self.leases.mkdir(parents=True, exist_ok=True)
            self.lock.acquire()
        except OSError as error:
            raise UserError(f"Cannot write to {self.path}: {error.strerror}. Choose another --dir.") from error
        try:
            yield
        finally:
            self.lock.release()

    def claim(self, name: str) -> bool:
        """Take a piece of work, unless this or another live process has it."""
        # The lease is kept between tries, since it times how long another's has gone unrenewed.
        lease = self._claims[name] = self._claims.get(name) or self._lease(name.replace("/", "+"))
        for _ in range(0 if lease.is_locked else 2):  # the first try may only clear a dead owner's away
            with suppress(Timeout):
                lease.acquire(blocking=False)
                return True
        return False

    def release(self, name: str) -> None:
        self._claims.pop(name).release()

    def read(self) -> SweepRecord:
        stored = read_stored_json(self.record_file)
        del stored["format"]
        try:
            stored |= {key: [TrialRecord(**trial) for trial in stored[key]] for key in ("trials", "winners")}
            stored["best"] = stored["best"] and TrialRecord(**stored["best"])
            stored["config"] = migrated(stored["config"])
            return SweepRecord(**stored)
        except (KeyError, TypeError) as error:
            raise UserError(f"{self.record_file} is damaged: {error}") from error

    def write(self, record: SweepRecord) -> None:
        with self.lock:
            write_text(self.record_file, json.dumps({"format": FORMAT} | asdict(record), indent=2) + "\n")

    def _lease(self, name: str) -> SoftFileLease:
        """A marker file, since many clusters' file systems keep their native locks to one machine."""
        return SoftFileLease(self.leases / name, lease_duration=LEASE_SECONDS, poll_interval=0.01)


def trial_name(contestant: str | None, number: int) -> str:
    return f"{contestant}/{number}" if contestant else str(number)


def trial_runs(name: str, seeds: list[int]) -> list[str]:
    return [f"trials/{name}/seed_{seed}" if len(seeds) > 1 else f"trials/{name}" for seed in seeds]
