"""``python -m benchmarks [NAME...]`` runs the named suites, or else ``ratios``."""

import argparse
import compileall
from importlib import import_module
from pathlib import Path

import nearkin

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("suites", nargs="*", metavar="NAME", default=["ratios"], help="a module of this package")
parser.add_argument("--repeats", type=int, default=3, help="timed runs of each contender (default: 3)")
arguments = parser.parse_args()
# pip compiles an installed package, as it did the peers. An editable one may not have been.
compileall.compile_dir(Path(nearkin.__file__).parent, quiet=1)
for suite in arguments.suites:
    import_module(f"benchmarks.{suite}").main(arguments.repeats)
