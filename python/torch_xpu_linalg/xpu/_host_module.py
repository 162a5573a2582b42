"""``torch.sycl``: what PyTorch and its users expect of a device's module, for the host device.

Random numbers come from the CPU's generator, which PyTorch seeds and saves anyway.
"""

import ctypes
from contextlib import AbstractContextManager, nullcontext

import torch

from ._library import loaded

_library = loaded["host"]


def is_available() -> bool:
    return True


def is_initialized() -> bool:
    return True


def device_count() -> int:
    return 1


def current_device() -> int:
    return 0


def set_device(device: object) -> None:
    """There is only one."""


def device(device: object) -> AbstractContextManager[None]:
    return nullcontext()


def get_device_name(device: object = None) -> str:
    return _library.text("txl_host_name").strip()


def synchronize(device: object = None) -> None:
    _library.checked("txl_host_synchronize")


def empty_cache() -> None:
    """Freed memory goes back to the system at the next wait."""
    synchronize()


def memory_allocated(device: object = None) -> int:
    return _library.call("txl_host_memory_allocated", returns=ctypes.c_size_t)


def max_memory_allocated(device: object = None) -> int:
    return _library.call("txl_host_peak_memory", returns=ctypes.c_size_t)


def reset_peak_memory_stats(device: object = None) -> None:
    _library.call("txl_host_reset_peak_memory")


def manual_seed(seed: int) -> None:
    torch.default_generator.manual_seed(seed)


manual_seed_all = manual_seed


def get_rng_state(device: object = None) -> torch.Tensor:
    return torch.get_rng_state()


def set_rng_state(new_state: torch.Tensor, device: object = None) -> None:
    torch.set_rng_state(new_state)


def get_amp_supported_dtype() -> list[torch.dtype]:
    return [torch.float16, torch.bfloat16]


def _is_in_bad_fork() -> bool:
    return False
