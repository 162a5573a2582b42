"""Makes ``"xpu"`` mean the host device, so that code written for an Intel GPU runs without one."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest import mock

import torch
from torch.overrides import TorchFunctionMode

from . import _host

# The functions of torch.xpu that torch.sycl stands in for.
_MODULE_FUNCTIONS = (
    "synchronize",
    "empty_cache",
    "get_device_name",
    "memory_allocated",
    "max_memory_allocated",
    "reset_peak_memory_stats",
)
# These take the device by position. nn.Module.to() calls the second.
_MOVES = (torch.Tensor.to, torch._C._nn._parse_to)


def _redirect(value: Any) -> Any:
    if isinstance(value, str | torch.device) and re.fullmatch(r"xpu(:\d+)?", str(value)):
        return torch.device(_host.NAME, torch.device(value).index or 0)
    return value


def _xpu_method(
    tensor: torch.Tensor, device: Any = None, non_blocking: bool = False, **kwargs: Any
) -> torch.Tensor:
    device = f"xpu:{device}" if isinstance(device, int) else device or "xpu"
    return tensor.to(_redirect(device), non_blocking=non_blocking, **kwargs)


def _with_device_redirected(factory: Callable[..., Any]) -> Callable[..., Any]:
    def redirected(*args: Any, device: Any = None, **kwargs: Any) -> Any:
        return factory(*args, device=_redirect(device), **kwargs)

    return redirected


class _Redirect(TorchFunctionMode):
    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Sequence[type],
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        if func is torch.Tensor.xpu:
            return _xpu_method(*args, **kwargs)
        if "device" in kwargs:
            kwargs = {**kwargs, "device": _redirect(kwargs["device"])}
        if func in _MOVES:
            args = [_redirect(argument) for argument in args]
        return func(*args, **kwargs)


@contextmanager
def redirect_xpu() -> Iterator[None]:
    host = torch.get_device_module(_host.start())
    with ExitStack() as stack:
        for name in _MODULE_FUNCTIONS:
            stack.enter_context(mock.patch.object(torch.xpu, name, getattr(host, name)))
        # This factory bypasses function modes.
        nested_tensor = _with_device_redirected(torch.nested.nested_tensor)
        stack.enter_context(mock.patch.object(torch.nested, "nested_tensor", nested_tensor))
        stack.enter_context(_Redirect())
        yield
