"""python -m lcx.testing MIXER [KEY=VALUE ...] [--config-dir DIR]"""

import argparse
import sys

from lcx.core.errors import UserError, exit_status
from lcx.testing import check_mixer

parser = argparse.ArgumentParser(prog="python -m lcx.testing", description="Hold a token mixer to what it declares.")
parser.add_argument("mixer", help="its name, as in attention=NAME")
parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="its options, such as attention.window=5")
parser.add_argument("-cd", "--config-dir", action="append", default=[], metavar="DIR", help="the folder that has it")
arguments = parser.parse_intermixed_args()
try:
    check_mixer(arguments.mixer.removeprefix("attention="), arguments.overrides, config_dirs=arguments.config_dir)
except (AssertionError, UserError) as error:
    print(error, file=sys.stderr)
    sys.exit(exit_status(error))
print(f"{arguments.mixer} passes every check.")
