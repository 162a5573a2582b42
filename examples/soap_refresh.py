"""The eigenbasis refresh of the SOAP optimiser, for the weights of a small transformer.

SOAP keeps a covariance for each side of each weight, and tracks its eigenvectors by one step of
orthogonal iteration in each refresh.
"""

import argparse
from functools import partial

import torch
from timing import compare, pick_device
from torch import Tensor


def refresh(covariance: Tensor, basis: Tensor) -> tuple[Tensor, Tensor]:
    """The next basis, and the eigenvalues that the present one estimates."""
    product = covariance @ basis
    eigenvalues, order = (basis * product).sum(-2).sort(descending=True)
    product = product.take_along_dim(order.unsqueeze(-2), dim=-1)
    return torch.linalg.qr(product).Q, eigenvalues


def track(covariances: list[Tensor], steps: int) -> Tensor:
    estimates = []
    for covariance in covariances:
        basis = torch.eye(covariance.shape[-1], device=covariance.device)
        for _ in range(steps):
            basis, eigenvalues = refresh(covariance, basis)
        estimates.append(eigenvalues.flatten())
    return torch.cat(estimates)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layers", type=int, default=6)
    parser.add_argument("--width", type=int, default=768)
    parser.add_argument("--hidden", type=int, default=2048)
    parser.add_argument("--steps", type=int, default=2)
    args = parser.parse_args()
    device = pick_device()
    torch.manual_seed(0)

    # A layer has four width × width weights, and two of width × hidden.
    stacks = []
    for count, side in ((10, args.width), (2, args.hidden)):
        gradients = torch.randn(count * args.layers, side, 2 * side, device=device)
        stacks.append(gradients @ gradients.mT / (2 * side))
    singles = [covariance for stack in stacks for covariance in stack]
    compare("one call for each covariance", partial(track, singles), args.steps)
    compare("covariances of one size stacked", partial(track, stacks), args.steps)


if __name__ == "__main__":
    main()
