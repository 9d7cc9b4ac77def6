"""What runs on each node of a Slurm job."""

import os
import re
import signal
import subprocess
import sys
import time
from dataclasses import dataclass, field, replace
from pathlib import Path

import submitit

from lcx.config.schema import IN_JOB
from lcx.core.errors import UserError
from lcx.core.files import write_text
from lcx.records.folder import RunFolder

# A line break would end an #SBATCH line, and make a command of the rest. sbatch takes a backslash for an escape.
UNFIT_FOR_SCRIPT = re.compile(r"[\\\x00-\x1f\x7f\ud800-\udfff]")


def require_fit_for_logs(folder: Path) -> None:
    """Slurm and submitit both fill in patterns such as %j in the path of a log, and share no way to escape them."""
    if unfit := UNFIT_FOR_SCRIPT.search(str(folder)) or re.search("%", str(folder)):
        raise UserError(
            f"Slurm cannot keep its logs in {str(folder)!r}, since that path holds {unfit[0]!r}. "
            "Choose a folder without it, by output_dir or a sweep's --dir."
        )


@dataclass
class Command:
    """An lcx command for a job. It runs in a child, which can finish its step and save when the job's time is up."""

    arguments: list[str]
    folder: Path
    resume_with: list[str] | None = None
    """For a command that cannot be repeated: the options to `lcx resume`, once the folder holds a run."""
    child: subprocess.Popen[bytes] | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        require_fit_for_logs(self.folder)

    @property
    def logs(self) -> Path:
        return self.folder / "slurm"

    def __call__(self, notice: int) -> None:
        job = submitit.JobEnvironment()
        arguments = self.arguments
        if self.resume_with is not None and job.global_rank == 0:
            (run := RunFolder(self.folder)).forget_false_start()
            arguments = ["resume", str(self.folder), *self.resume_with] if run.holds_a_run() else arguments
        if job.num_tasks > 1:
            submitit.helpers.TorchDistributedEnvironment().export(set_cuda_visible_devices=False, overwrite=True)
        self._status_file(job.job_id).unlink(missing_ok=True)
        self.child = subprocess.Popen(
            [sys.executable, "-m", "lcx", *arguments],
            env=os.environ | {IN_JOB: "1"},
            preexec_fn=lambda: signal.signal(signal.SIGUSR2, signal.SIG_IGN),  # Slurm may send it to every process
        )
        status = _wait(self.child, float("inf"))
        if status and _is_in_grace_time(job.job_id):  # Slurm would take the job's end for a failure, and not requeue it
            signal.raise_signal(signal.SIGUSR2)  # on the first node, submitit's handler requeues the job and exits
            return
        if job.global_rank == 0:
            write_text(self._status_file(job.job_id), str(status))
        # Another node repeats rank 0's status, and by failing would have rank 0 killed before it requeues.
        sys.exit(status if job.global_rank == 0 or (status or 0) < 0 else 0)

    def checkpoint(self, notice: int) -> submitit.helpers.DelayedSubmission:
        """submitit calls it from its signal handler, and then requeues the job."""
        if self.child:
            self.child.terminate()
            _wait(self.child, 0.8 * notice)
        return submitit.helpers.DelayedSubmission(replace(self), notice)

    def status_of(self, job_id: str) -> int | None:
        """The job's exit status, or None unless its last attempt came to its end."""
        return int(file.read_text()) if (file := self._status_file(job_id)).is_file() else None

    def _status_file(self, job_id: str) -> Path:
        return self.logs / f"{job_id}_status"


def _is_in_grace_time(job_id: str) -> bool:
    """Whether Slurm has preempted the job, but lets it run on for the partition's GraceTime."""
    query = ["squeue", f"--jobs={job_id}", "--states=RUNNING", "--noheader", "--Format=PreemptTime"]
    answer = subprocess.run(query, capture_output=True, text=True).stdout
    return any(map(str.isdigit, answer))  # a time, and not "N/A"


def _wait(child: subprocess.Popen[bytes], seconds: float) -> int | None:
    """Poll, since `Popen.wait` holds a lock on which the signal handler's wait would hang."""
    deadline = time.monotonic() + seconds
    while child.poll() is None and time.monotonic() < deadline:
        time.sleep(0.2)
    return child.returncode
