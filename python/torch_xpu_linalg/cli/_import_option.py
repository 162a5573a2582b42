"""``--import``, which shows what another library does to our registrations."""

import argparse
import importlib

from . import CommandError


def add_import_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--import",
        dest="modules",
        action="append",
        default=[],
        metavar="MODULE",
        help="import this after the plugin, as your program does; repeatable",
    )


def import_modules(args: argparse.Namespace) -> None:
    for name in args.modules:
        try:
            importlib.import_module(name)
        except ImportError as error:
            raise CommandError(f"cannot import {name}: {error}") from error
