"""A batch of square-root Kalman filters, each tracking a position and velocity in space.

A filter keeps a triangle U in place of its covariance UᵀU, which so stays positive definite in
float32. Each step takes two small QR factorisations.
"""

import argparse
from functools import partial

import torch
from timing import compare, pick_device
from torch import Tensor
from torch.nn.functional import pad

PROCESS_NOISE = 0.05


def run_filters(readings: Tensor, sensor_noise: Tensor, mode: str, steps: int) -> Tensor:
    """The states after the first ``steps`` of ``readings``, which is [time, filter, 3, 1]."""
    eye = torch.eye(6, device=readings.device)
    motion = eye + torch.ones(3, device=readings.device).diag(3)  # position += velocity
    root = 10 * eye.expand(len(sensor_noise), 6, 6)
    process_root = PROCESS_NOISE * eye.expand_as(root)
    sensor_root = pad(sensor_noise.diag_embed(), (0, 6))
    state = torch.zeros_like(root[..., :1])

    for reading in readings[:steps]:
        state = motion @ state
        root = torch.linalg.qr(torch.cat([root @ motion.T, process_root], -2), mode=mode).R

        # The triangle of [[√noise, 0], [U·Hᵀ, U]] is [[S, G], [0, next U]]; the gain is Gᵀ·S⁻ᵀ.
        array = torch.cat([sensor_root, torch.cat([root[..., :3], root], -1)], -2)
        r = torch.linalg.qr(array, mode=mode).R
        s, g, root = r[:, :3, :3], r[:, :3, 3:], r[:, 3:, 3:]
        surprise = reading - state[:, :3]
        state = state + g.mT @ torch.linalg.solve_triangular(s.mT, surprise, upper=False)
    return state


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--filters", type=int, default=2048)
    parser.add_argument("--steps", type=int, default=10)
    args = parser.parse_args()
    device = pick_device()
    torch.manual_seed(0)

    velocity = torch.randn(args.filters, 3)
    sensor_noise = 0.1 + torch.rand(args.filters, 3)
    positions = torch.arange(args.steps).view(-1, 1, 1) * velocity
    readings = (positions + sensor_noise * torch.randn_like(positions)).unsqueeze(-1)
    run = partial(run_filters, readings.to(device), sensor_noise.to(device))

    # A filter needs only R, but autograd needs Q too, so a trainable one takes the default mode.
    for mode in ("r", "reduced"):
        compare(f'mode="{mode}"', partial(run, mode), args.steps)
    error = run("r", args.steps)[:, 3:, 0].cpu() - velocity
    print(f"RMS error of the velocities: {error.square().mean().sqrt():.3f}")


if __name__ == "__main__":
    main()
