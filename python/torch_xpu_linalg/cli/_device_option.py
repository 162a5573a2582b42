"""``--device``, as several commands take it."""

import argparse

import torch

from .. import _devices
from . import CommandError


def add_device_option(
    parser: argparse.ArgumentParser, default: str = "the first of these that is present"
) -> None:
    parser.add_argument(
        "--device", choices=_devices.KINDS, help=f"host is SYCL on the CPU (default: {default})"
    )


def chosen_device(args: argparse.Namespace) -> torch.device:
    try:
        return _devices.open_device(args.device or _devices.best_kind())
    except RuntimeError as error:
        raise CommandError(str(error)) from error
