"""Running the jobs of a grid one after another."""

import traceback
from collections.abc import Mapping

from lcx.cli import display
from lcx.core.errors import RunError, UserError
from lcx.run.build import Builder
from lcx.run.config import Config
from lcx.run.folder import Result, RunFolder
from lcx.run.start import default_folder, launch


def run_grid(configs: Mapping[str, Config]) -> int:
    """Job i runs in `output_dir`/i. A job that fails does not stop the rest, but shows in the exit status."""
    fallback = default_folder(next(iter(configs.values())).name)
    jobs = {
        label: config.with_settings(output_dir=f"{config.settings.output_dir or fallback}/{number}")
        for number, (label, config) in enumerate(configs.items())
    }
    for config in jobs.values():
        Builder(config)
        RunFolder(str(config.settings.output_dir)).require_vacant()

    results: dict[str, Result | None] = dict.fromkeys(jobs)
    status = 0
    for number, (label, config) in enumerate(jobs.items(), start=1):
        display.say(f"[{number}/{len(jobs)}] {label}")
        try:
            with display.progress() as watch:
                results[label] = launch(config, watch)
        except (UserError, RunError) as error:
            display.complain(error)
            status = max(status, 2 if isinstance(error, UserError) else 1)
        except Exception:
            traceback.print_exc()
            status = max(status, 1)
    display.show_grid(results)
    return status
