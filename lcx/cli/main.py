"""The entry point: arguments in, exit status out."""

import argparse
import os
import sys
from collections.abc import Sequence
from pathlib import Path

import lcx
from lcx.cli import commands
from lcx.cli.display import complain, show_logs
from lcx.core.errors import Interrupted, RunError, UserError, exit_status, suggest
from lcx.core.tracebacks import from_own_code

EXAMPLES = """\
examples:
  lcx +experiment=ltsf/quick                                     train and score a forecaster
  lcx +experiment=ltsf/quick data=csv data.path=load.csv         the same on your own table
  lcx -m +experiment=ltsf/quick attention=dense,mamba seed=0,1   a grid of runs
  lcx sweep ltsf/pih --trials 10                                 search for good settings
  lcx report runs/ --output report.html                          did it help?
  lcx predict RUN_DIR --input load.csv --output forecast.csv     forecast with a saved run

exit status: 0 done, 2 the input is wrong, 1 anything else"""

COMMANDS = {
    "sweep": (commands.sweep, "search for good settings with Optuna, or hold a fair contest between methods"),
    "report": (commands.report, "compare runs over their seeds, with their costs"),
    "check": (commands.check, "validate the config, the combination and the data; run nothing"),
    "prepare": (commands.prepare, "download all that a machine with no network will need"),
    "resume": (commands.resume, "carry on a run that was stopped"),
    "evaluate": (commands.evaluate, "score a saved run again, as a new run"),
    "predict": (commands.predict, "write a saved run's predictions to a file"),
    "export": (commands.export, "write a saved run's model for transformers or peft, or as safetensors"),
    "new": (commands.new, "write a working component of your own, with its YAML file and a test"),
    "list": (commands.list_choices, "show what exists; `list matrix` shows what combines"),
    "ui": (commands.ui, "open the MLflow UI on this store, on 127.0.0.1"),
    "sync": (commands.sync, "enter run and sweep folders into this store"),
    "doctor": (commands.doctor, "show versions and devices, and check each kernel on this hardware"),
}


def main(argv: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if argv is None else argv) or ["--help"]
    if int(os.environ.get("WORLD_SIZE", 1)) > 1 and {"RANK", "MASTER_ADDR"} <= os.environ.keys():  # as torchrun sets
        from lcx.launcher.rank_zero import run_under_torchrun

        return run_under_torchrun(lambda: _carry_out(arguments))
    return _carry_out(arguments)


def _carry_out(arguments: list[str]) -> int:
    try:
        name = _pop_command(arguments)
        parsed = parser_of(name).parse_intermixed_args(arguments)
        with show_logs():
            return (COMMANDS[name][0] if name else commands.run)(parsed) or 0
    except (UserError, RunError, OSError, Interrupted, KeyboardInterrupt) as error:
        complain(error)
        return exit_status(error)
    except Exception as error:
        error.__traceback__ = from_own_code(error.__traceback__)
        raise


def _pop_command(arguments: list[str]) -> str | None:
    """The first word, past any --config-dir, if it is a command. A run has none."""
    first = 0
    while first + 2 < len(arguments) and arguments[first] in ("-cd", "--config-dir"):
        first += 2
    if not arguments[first].isalpha():
        return None
    if arguments[first] not in COMMANDS:
        raise UserError(f"There is no command {arguments[first]}. {suggest(arguments[first], COMMANDS)}")
    return arguments.pop(first)


def parser_of(name: str | None) -> argparse.ArgumentParser:
    if name is None:
        listed = "".join(f"  {command:10}{summary}\n" for command, (_, summary) in COMMANDS.items())
        parser = argparse.ArgumentParser(
            prog="lcx",
            usage="lcx [-m] +experiment=NAME [KEY=VALUE ...]\n       lcx COMMAND [--help] ...",
            description="Find out whether a long-context method helps on your problem, and at what cost.",
            epilog=f"commands:\n{listed}\n{EXAMPLES}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        parser.add_argument("--version", action="version", version=f"lcx {lcx.__version__}")
        parser.add_argument("-c", "--cfg", choices=["job"], help="print the config and run nothing")
    else:
        parser = argparse.ArgumentParser(prog=f"lcx {name}", description=COMMANDS[name][1])
    if name == "doctor":
        return parser
    add = parser.add_argument
    if name == "new":
        add("kind", metavar="KIND", help="mixer, policy, forecaster, data or task")
        add("name", metavar="NAME", help="what to call it, as in attention=NAME")
        add("--dir", type=Path, default=Path("mine"), help="the folder to pass as --config-dir (default: mine)")
        return parser

    if name in (None, "check", "prepare"):
        add("-m", "--multirun", action="store_true", help="a grid over every KEY=A,B,C")
    if name in ("resume", "evaluate", "predict", "export"):
        add("run_dir", metavar="RUN_DIR")
    if name in (None, "check", "prepare", "resume", "evaluate", "predict", "export"):
        add(
            "--trust", action="store_true", help="let a saved config build outside classes, and choose an MLflow server"
        )
    if name == "sweep":
        add("sweep", metavar="SWEEP", help="a name from `lcx list sweep`, or a file")
        add("--trials", type=int, metavar="N", help="the whole budget, for each contestant in a contest")
        add("--max-time", metavar="TIME", help="seconds or HH:MM:SS, after which no trial begins")
        add("--workers", type=int, default=1, metavar="K", help="trials at a time, which divide the cores or GPUs")
        add("--dir", help="the sweep's folder, which the same command continues (default: runs/sweeps/NAME)")
        add("--check", action="store_true", help="check the space and run nothing")
    if name == "report":
        add("--experiment", metavar="NAME", help="an MLflow experiment, in place of folders")
        add("--output", type=Path, metavar="FILE", help="a .html, .md, .tex or .csv file to write")
        for flag, metavar, meaning in (
            ("--baseline", "KEY=VALUE", "what to compare with"),
            ("--metric", "NAME", "what to show, such as mse or test/mse; the first is judged"),
            ("--group-by", "KEY", "show only the best on validation for each value of KEY, such as model"),
        ):
            add(flag, action="append", default=[], metavar=metavar, help=f"{meaning}; may be repeated")
    if name == "predict":
        add("--input", type=Path, metavar="FILE", help="what to predict from (default: the run's own data)")
        add("--output", type=Path, metavar="PATH", required=True, help="the file to write")
        add("--refit", action="store_true", help="first fit the model afresh to all of the input")
    if name == "export":
        add("--output", type=Path, metavar="DIR", required=True, help="a new or empty folder")
        add("--merge", action="store_true", help="add a LoRA adapter into its model's weights, and write the whole")
    if name == "ui":
        add("--port", type=int, default=5000, help="default: 5000")
    if name == "list":
        add("group", nargs="?", metavar="GROUP", help="a config group, sweep or matrix")
    elif name in ("sync", "report"):
        count = "+" if name == "sync" else "*"
        keys = "tracking.uri=URI" + " and tracking.experiment=NAME" * (name == "sync")
        add("overrides", nargs=count, metavar="RUN_DIR", help=f"folders, and optionally {keys}")
    else:
        add(
            "overrides",
            nargs="*",
            metavar="KEY=VALUE",
            help="tracking.uri=URI" if name == "ui" else "overrides, in Hydra's grammar",
        )
    if name not in ("ui", "sync"):
        add(
            "-cd", "--config-dir", action="append", default=[], metavar="DIR", help="a folder of your own config groups"
        )
    return parser
