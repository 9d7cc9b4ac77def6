"""Running the jobs of a grid one after another."""

import gc
import traceback
from collections.abc import Sequence
from pathlib import Path

from lcx.cli import display
from lcx.cli.report import show_comparison
from lcx.config.override_grammar import to_paste
from lcx.config.schema import Config
from lcx.core.errors import Interrupted, RunError, UserError, exit_status
from lcx.records.folder import RunFolder
from lcx.report.comparison import compare
from lcx.report.folders import read_folders
from lcx.report.output import write_default_page
from lcx.run.grid import place
from lcx.run.start import carry_on


def run_grid(labels: Sequence[str], configs: Sequence[Config]) -> int:
    """Run each job, and return the exit status. A job that fails shows in that, and does not stop the rest."""
    jobs = place(configs)
    folders = [RunFolder.of(config) for config in jobs]
    home = folders[0].path.parent
    statuses = []
    gc.freeze()  # so that the collections below need not walk the libraries
    for number, (label, config, folder) in enumerate(zip(labels, jobs, folders, strict=True), start=1):
        earlier = folder.read_result().status if folder.holds_a_run() else None
        note = {None: "", "finished": "  (done already)"}.get(earlier, "  (resuming)")
        display.say(f"[{number}/{len(jobs)}] {label}{note}")
        statuses.append(_run_job(config, home))
        if earlier != "finished":
            gc.collect()  # or the next job's peak memory would include this one's model
    return conclude_grid(labels, jobs, statuses)


def conclude_grid(labels: Sequence[str], jobs: Sequence[Config], statuses: Sequence[int]) -> int:
    folders = [RunFolder.of(config) for config in jobs]
    if held := [folder.path for folder in folders if folder.holds_a_run()]:
        show_comparison(comparison := compare(read_folders(held), jobs[0].catalog))
        if page := write_default_page(comparison, folders[0].path.parent):
            display.say(f"\nreport   {display.short(page)}")
    for label in (label for label, status in zip(labels, statuses, strict=True) if status):
        display.say(f"failed   {label}")
    return max(statuses)


def _run_job(config: Config, home: Path) -> int:
    try:
        with display.progress() as watch:
            carry_on(config, watch)
    except (UserError, RunError) as error:
        display.complain(error)
        return exit_status(error)
    except Interrupted:
        override = to_paste("output_dir", display.short(home))
        raise Interrupted(f"Stopped. To carry on, give the same command with {override}") from None
    except Exception:
        traceback.print_exc()
        return 1
    return 0
