"""python -m lcx.testing GROUP=NAME [KEY=VALUE ...] [--config-dir DIR]"""

import argparse
import sys
from collections.abc import Sequence

from lcx.core.errors import UserError, exit_status
from lcx.testing import check


def main(argv: Sequence[str] | None = None) -> int:
    """The exit status is 0 if every check passes, 1 if one fails, and 2 if the component cannot be built."""
    parser = argparse.ArgumentParser(prog="python -m lcx.testing", description="Hold a component to its contract.")
    add = parser.add_argument
    add("choice", metavar="GROUP=NAME", help="of attention, memory, model, data or task; a bare NAME is a mixer")
    add("overrides", nargs="*", metavar="KEY=VALUE", help="overrides, such as attention.window=5")
    add("-cd", "--config-dir", action="append", default=[], metavar="DIR", help="the folder that has it")
    arguments = parser.parse_intermixed_args(argv)
    try:
        passed = check(arguments.choice, arguments.overrides, config_dirs=arguments.config_dir)
    except (AssertionError, UserError) as error:
        print(error, file=sys.stderr)
        return exit_status(error)
    print(f"{arguments.choice} passes every check: {', '.join(passed)}.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
