"""The run folder: the record of a run, of which MLflow is only a view."""

import json
import shlex
import shutil
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any, Literal, Self

from filelock import FileLock, Timeout

from lcx.config.migration import FORMAT
from lcx.config.saved import CONFIG_FILE, not_a_run, read_saved_config, require_format
from lcx.config.schema import Config
from lcx.core.errors import UserError
from lcx.core.files import append_line, write_text
from lcx.core.metrics import Directions
from lcx.records import summary
from lcx.records.migration import costs_of_format_1, directions_of_format_1

BLOCKS_FILE = "scores_by_block.json"
WHERE_RESULTS_GO = ("output_dir", "tracking.uri", "tracking.experiment", "tracking.name")
SHAPE_EACH_STEP = ("optimizer.lr", "trainer.gradient_clip_val", "trainer.max_epochs", "trainer.max_steps")
"""Of the keys that `resume` may change. The two limits set the learning rate's schedule."""


@dataclass(frozen=True, kw_only=True, repr=False)
class Result:
    """The outcome of a run: the contents of its result.json, and its folder."""

    run_dir: Path
    status: Literal["running", "finished", "failed", "killed", "pruned"]
    run_id: str
    metrics: dict[str, float] = field(default_factory=dict)
    headline: list[str]
    directions: Directions = field(default_factory=dict)
    costs: list[str] = field(default_factory=list)
    """The costs that a report shows, as the task names them."""
    notes: list[str] = field(default_factory=list)
    """The sentences that the run's summary prints below its scores."""
    error: str | None = None
    backends: dict[str, list[str]] = field(default_factory=dict)
    hardware: dict[str, str] = field(default_factory=dict)
    """The device, and how it computed."""
    versions: dict[str, str]
    commit: str | None
    data_hash: str
    config_hash: str
    source_hashes: dict[str, str] = field(default_factory=dict)
    defaults: dict[str, str] = field(default_factory=dict)
    """The values that a user's constructors gave to the keys that the config leaves out."""
    parent_run_id: str | None = None
    at_fit: dict[str, Any] = field(default_factory=dict)
    """The values that an evaluation's weights were fitted under, where its own config or code differs."""
    history: list[dict[str, Any]] = field(default_factory=list)
    """For each resumption that changed a value: the `step`, the `changes`, and the `metrics` if it had finished."""
    started: float
    ended: float | None = None
    model_uri: str | None = field(default=None, compare=False)
    """The URI of the model that the run has just logged to MLflow. It is valid in one store, so it is not saved."""

    def __repr__(self) -> str:
        shown = (f"{split}/{name}" for name in self.headline[:1] for split in summary.SPLITS)
        scores = "".join(f", {name}={self.metrics[name]:.4g}" for name in shown if name in self.metrics)
        return f"<lcx result: {self.status}{scores}, in {self.run_dir}>"

    def _repr_html_(self) -> str:
        """The summary, for a notebook."""
        is_finished = self.status == "finished"
        facts = summary.cost_lines(self.metrics) if is_finished else {self.status: self.error or ""}
        lines = [*self.notes, *(f"{name}: {fact}" for name, fact in (facts | {"results": self.run_dir}).items())]
        return summary.as_html(self.metrics, self.headline, lines, self.run_dir)

    @property
    def higher_is_better(self) -> list[str]:
        """The patterns for the metrics that a report ranks from the top."""
        return [pattern for pattern, direction in self.directions.items() if direction == "higher"]

    @property
    def resumed_with(self) -> str:
        """The values that shaped its first steps and were then changed, such as "optimizer.lr=0.01 to step 20"."""
        return ", ".join(
            f"{key}={before} to step {entry['step']}"
            for entry in self.history
            for key, (before, _) in entry["changes"].items()
            if entry["step"] and key in SHAPE_EACH_STEP
        )


class RunFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser().absolute()
        self.config_file = self.path / CONFIG_FILE
        self.result_file = self.path / "result.json"
        self.metrics_file = self.path / "metrics.jsonl"
        self.blocks_file = self.path / BLOCKS_FILE
        self.log_file = self.path / "run.log"
        self.last = self.path / "checkpoints" / "last.ckpt"
        self.best = self.path / "checkpoints" / "best.ckpt"
        self.result_cache = self.path / "checkpoints" / "journal.jsonl"
        self.signature_file = self.path / "checkpoints" / "signature.json"
        self.kernel_choices = self.path / "checkpoints" / "kernels"
        self.figures = self.path / "figures"
        self.tables = self.path / "tables"

    @classmethod
    def existing(cls, path: str | Path) -> Self:
        """The folder at `path`, which must hold a run."""
        folder = cls(path)
        if folder._is_false_start():
            raise UserError(
                f"{path} is not a run folder: it has no {CONFIG_FILE}. It was killed before it had begun, so give its "
                "first command again."
            )
        for needed in (folder.config_file, folder.result_file):
            if not needed.is_file():
                raise not_a_run(path, needed.name)
        return folder

    @classmethod
    def of(cls, config: Config) -> Self:
        """The folder of a config whose `output_dir` has been set."""
        assert config.settings.output_dir is not None
        return cls(config.settings.output_dir)

    def holds_a_run(self) -> bool:
        return self.result_file.is_file() and self.config_file.is_file()

    def holds_work(self) -> bool:
        """Whether going on would build on something, and not begin afresh."""
        return any(path.exists() for path in (self.last, self.best, self.result_cache))

    def command(self, name: str) -> str:
        """The lcx command of that name for this run, ready to paste into a shell."""
        return shlex.join(["lcx", name, str(self.path)])

    def forget_false_start(self) -> None:
        """Clear away what a run left that was killed before it had saved its config."""
        if self._is_false_start():
            with self.locked():
                if self._is_false_start():
                    if self.read_result().parent_run_id:  # an evaluation may have copied its weights already
                        shutil.rmtree(self.best.parent, ignore_errors=True)
                    self.result_file.unlink()

    def _is_false_start(self) -> bool:
        if self.result_file.is_file() and not self.config_file.exists() and not self.metrics_file.exists():
            with suppress(UserError):  # a result.json that is not lcx's
                return self.read_result().status == "running"
        return False

    def require_vacant(self, more_names: Iterable[str] = ()) -> None:
        if self.result_file.exists():
            raise UserError(f"{self.path} already holds a run. Choose another output_dir, or: {self.command('resume')}")
        usual = self.config_file, self.metrics_file, self.log_file, self.last.parent, self.figures, self.tables
        for path in (*usual, self.blocks_file, *(self.path / name for name in more_names)):
            if path.exists():
                raise UserError(f"A run in {self.path} would overwrite {path.name}. Choose another output_dir.")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Held for as long as a process works on the run. The system releases it if that process dies."""
        for appended in (self.log_file, self.metrics_file, *self.result_cache.parent.glob("journal*")):
            if appended.is_symlink():
                raise UserError(
                    f"{appended} is a link, and lcx would write to wherever it leads. Replace it by a file."
                )
        lock = FileLock(self.path / ".lock")
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock.acquire(timeout=1)  # `is_live` may be looking
        except Timeout:
            raise UserError(
                f"Another process is running {self.path}. Wait for it, or choose another output_dir."
            ) from None
        except OSError as error:
            raise UserError(f"Cannot write to {self.path}: {error.strerror}. Choose another folder.") from error
        try:
            yield
        finally:
            lock.release()

    def is_live(self) -> bool:
        if not (self.path / ".lock").exists():  # or looking would create it
            return False
        try:
            with FileLock(self.path / ".lock", blocking=False):
                return False
        except OSError as error:  # held, or in a folder that no one can write to
            return isinstance(error, Timeout)

    def read_config(self) -> dict[str, Any]:
        return read_saved_config(self.config_file)

    def write_config(self, text: str) -> None:
        write_text(self.config_file, text)

    def read_result(self) -> Result:
        stored = read_stored_json(self.result_file)
        if "directions" not in stored:
            stored["directions"] = directions_of_format_1(self._task_name(), stored.get("higher_is_better", ()))
        if "costs" not in stored:
            stored["costs"] = costs_of_format_1(self._task_name(), stored.get("metrics", ()))
        try:
            return Result(
                **{key.name: stored[key.name] for key in fields(Result) if key.name in stored}, run_dir=self.path
            )
        except TypeError as error:
            raise UserError(f"{self.result_file} is damaged: {error}") from error

    def _task_name(self) -> str:
        with suppress(UserError, OSError):  # the result can be read without its config
            return self.read_config()["choices"]["task"]
        return ""

    def write_result(self, result: Result) -> None:
        stored = {"format": FORMAT} | asdict(result) | {"higher_is_better": result.higher_is_better}
        del stored["run_dir"], stored["model_uri"]
        write_text(self.result_file, json.dumps(stored, indent=2, ensure_ascii=False) + "\n")

    def log_metrics(self, step: int, metrics: Mapping[str, float]) -> None:
        append_line(self.metrics_file, json.dumps({"step": step, "time": round(time.time(), 3), **metrics}))

    def read_metrics(self, start: int = 0) -> tuple[list[dict[str, Any]], int]:
        """The whole lines from byte `start` on, and the byte at which they end."""
        if not self.metrics_file.exists():
            return [], 0
        with self.metrics_file.open("rb") as file:
            file.seek(start)
            lines = [line for line in file if line.endswith(b"\n")]
        try:
            return [json.loads(line) for line in lines], start + sum(map(len, lines))
        except ValueError as error:
            raise UserError(f"{self.metrics_file} has a damaged line. Delete that line and try again.") from error

    def forget_metrics_after(self, step: int) -> None:
        """Drop what was logged after the checkpoint that a run resumes from, since it will be logged again."""
        rows, _ = self.read_metrics()
        write_text(self.metrics_file, "".join(json.dumps(row) + "\n" for row in rows if row["step"] <= step))


def differing(recorded: Mapping[str, str], hashes: Mapping[str, str]) -> list[str]:
    """The keys whose hashes differ. One that only one side has does not count, since earlier formats recorded fewer."""
    return [key for key in recorded if hashes.get(key, recorded[key]) != recorded[key]]


def read_stored_json(path: Path) -> dict[str, Any]:
    try:
        return require_format(json.loads(path.read_bytes()), path)
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is damaged: {error}") from error
