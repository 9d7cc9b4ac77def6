"""`launcher=slurm`: a job is an ordinary lcx command, which submitit starts on each of its nodes."""

import hashlib
import logging
import math
import re
import shlex
import shutil
import subprocess
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Self

import submitit
from pydantic import AfterValidator, StrictBool
from submitit.core.utils import FailedJobError

from lcx.config.options import validated
from lcx.config.overrides import quoted
from lcx.config.schema import Config
from lcx.config.settings import TrainerSettings
from lcx.core.errors import Interrupted, RunError, UserError
from lcx.core.files import write_text
from lcx.core.options import Count, Duration
from lcx.launcher.slurm.job import UNFIT_FOR_SCRIPT, Command
from lcx.records.folder import RunFolder

log = logging.getLogger(__name__)

FIRST_PAUSE_SECONDS = 2.0
LONGEST_PAUSE_SECONDS = 30.0


def _fit_for_script(text: str) -> str:
    if unfit := UNFIT_FOR_SCRIPT.search(text):
        raise ValueError(f"should not hold {unfit[0]!r}, which a Slurm script cannot keep as text")
    return text


def _names_an_option(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]*", name):  # submitit quotes an option's value, but not its name
        raise ValueError(f"should name options of sbatch, such as mail-type, and not {name!r}")
    return name


Line = Annotated[str, AfterValidator(_fit_for_script)]
OptionName = Annotated[str, AfterValidator(_names_an_option)]


@dataclass(frozen=True)
class Submitted:
    job_id: str
    command: Command

    @property
    def log_file(self) -> Path:
        return self.command.logs / f"{self.job_id}_0_log.out"

    def require_success(self) -> None:
        if (status := self.command.status_of(self.job_id)) != 0:
            told = self.log_file.read_text(errors="replace").splitlines()[-8:] if self.log_file.is_file() else []
            ending = "was cancelled, or ran out of attempts" if status is None else "failed"
            raise (UserError if status == 2 else RunError)(
                "\n    ".join([f"Slurm job {self.job_id} {ending}. The end of {self.log_file}:", *told])
            )


@dataclass(frozen=True, kw_only=True)
class Slurm:
    trainer: TrainerSettings
    partition: Line | None
    account: Line | None
    time: Duration
    attempts: Count
    notice: Count
    cpus_per_device: Count
    memory: Line | None
    gpu_type: Line | None
    sbatch: dict[OptionName, StrictBool | Line]
    wait: bool

    @classmethod
    def of(cls, config: Config) -> Self:
        options = validated(cls, config.components["launcher"].options, "launcher.", ["trainer"])
        if not options["time"] or options["time"] <= options["notice"]:
            raise UserError(f"launcher.time must be longer than launcher.notice={options['notice']} seconds.")
        if not shutil.which("sbatch"):
            raise UserError("launcher=slurm needs sbatch, which is not on the PATH. Run this on a login node.")
        return cls(trainer=config.settings.trainer, **options)

    def submit(self, command: Command, worker: int = 0) -> Submitted:
        """Jobs for the same folder and worker run one at a time, so to submit twice does no harm."""
        executor = submitit.SlurmExecutor(command.logs, self.attempts - 1)
        devices = self.trainer.devices
        gpus = f"{self.gpu_type}:{devices}" if self.gpu_type else devices
        options = {"requeue": not self.sbatch.get("no-requeue"), **self.sbatch}
        executor.update_parameters(
            job_name="lcx-" + hashlib.sha256(f"{command.folder} {worker}".encode()).hexdigest()[:10],
            dependency="singleton",
            partition=self.partition,
            account=self.account,
            time=math.ceil((self.time or 0) / 60),
            signal_delay_s=self.notice,
            nodes=self.trainer.num_nodes,
            ntasks_per_node=1,
            cpus_per_task=self.cpus_per_device * devices,
            gpus_per_node=None if self.trainer.accelerator == "cpu" else gpus,
            mem=self.memory,
            stderr_to_stdout=True,
            # Since Slurm 22.05, srun does not take the number of cores from sbatch.
            srun_args=["--kill-on-bad-exit", f"--cpus-per-task={self.cpus_per_device * devices}"],
            additional_parameters={name: value for name, value in options.items() if value is not False},
        )
        try:
            return Submitted(executor.submit(command, self.notice).job_id, command)
        except FailedJobError as error:
            raise UserError(
                f"Slurm refused the job: {str(error).strip()}\nSee the launcher.* keys. On a cluster without GPUs, "
                "set trainer.accelerator=cpu."
            ) from error


def command_for(config: Config) -> Command:
    """The command for the run in `output_dir`, or what is left of it. The config is fixed now, not when it starts."""
    settings = config.settings
    folder = RunFolder.of(config)
    text = config.here().to_yaml()
    file = folder.path / "slurm" / "config.yaml"
    common = ["--trust", *config_dir_options(config.catalog.user_folders)]
    own = [f"+experiment={quoted(str(file))}", f"output_dir={quoted(str(folder.path))}"]
    tracking = {"uri": settings.tracking.uri, "name": settings.tracking.name}
    store = [f"tracking.{key}={quoted(value)}" for key, value in tracking.items() if value]
    command = Command([*own, f"stages=[{','.join(settings.stages)}]", *store, *common], folder.path, resume_with=common)
    if file.is_file() and not folder.holds_a_run() and file.read_text(encoding="utf-8") != text:
        raise UserError(f"Another job was submitted for {folder.path}. Choose another output_dir, or delete {file}.")
    write_text(file, text)
    return command


def config_dir_options(folders: Iterable[Path]) -> list[str]:
    return [f"--config-dir={folder}" for folder in folders]


def wait_for(jobs: Sequence[Submitted]) -> None:
    """Wait by squeue, since submitit's own waiting needs the accounting database, which a cluster may lack."""
    ids = {job.job_id for job in jobs}
    pause = FIRST_PAUSE_SECONDS
    complaints = set()
    try:
        while True:
            queue = subprocess.run(
                ["squeue", "--me", "--all", "--noheader", "--format=%i"], capture_output=True, text=True
            )
            if queue.returncode == 0 and not ids & {*queue.stdout.split()}:  # a busy controller may time out
                return
            if queue.returncode and queue.stderr not in complaints:
                complaints.add(queue.stderr)
                log.warning("Still waiting, but squeue says: %s", queue.stderr.strip())
            time.sleep(pause := min(LONGEST_PAUSE_SECONDS, pause * 1.1))
    except (Interrupted, KeyboardInterrupt):
        raise Interrupted(f"The jobs go on. To end them: {shlex.join(['scancel', *sorted(ids)])}") from None
