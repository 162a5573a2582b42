"""Build the XPU half's native library now, rather than on first use. CUDA needs no build."""

import argparse

import torch_xpu_linalg as txl

from . import CommandError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--target",
        choices=("xpu", "host"),
        help="default: xpu under an XPU build of torch, with or without a GPU, and otherwise host",
    )


def main(args: argparse.Namespace) -> int:
    try:
        print(txl.xpu.build(args.target))
    except txl.xpu.SetupError as error:
        raise CommandError(str(error)) from error
    return 0
