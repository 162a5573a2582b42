"""The command line. A command is a module here with ``configure(parser)`` and ``main(args)``."""

import argparse
import importlib
import sys
from collections.abc import Sequence

COMMANDS = ("demo", "doctor", "build", "verify", "bench", "tune", "run")


class CommandError(Exception):
    """A failure whose message says all that the user needs."""


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="torch-xpu-linalg", description="Native QR for PyTorch on Intel and NVIDIA GPUs."
    )
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name in COMMANDS:
        module = importlib.import_module(f"{__name__}.{name}")
        summary = (module.__doc__ or "").partition("\n")[0]
        command = commands.add_parser(name, help=summary, description=module.__doc__)
        module.configure(command)
        command.set_defaults(main=module.main)
    args = parser.parse_args(argv)
    try:
        return args.main(args)
    except CommandError as error:
        print(f"{parser.prog}: error: {error}", file=sys.stderr)
        return 1
