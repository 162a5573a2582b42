"""Overrides the ATen ops for one dispatch key, and owns the fall-through to the stock kernels.

Overrides are registered once and then follow the switches: removing stacked overrides out of
order would invalidate the kernels of whoever registered after us.
"""

import warnings
from collections.abc import Callable
from typing import Any

import torch

from .. import _control
from . import handover
from .ops import OPS, write_out
from .plan import Unsupported


def overloads() -> list[tuple[str, str]]:
    return [(name, each) for name, op in OPS.items() for each in ("default", op.out_overload)]


def displaced(key: str) -> set[str]:
    """The overloads whose active kernel for ``key`` is not ours."""
    ours = f"\n{key}: registered at {__file__}:"
    return {
        f"{name}.{overload}"
        for name, overload in overloads()
        if ours not in torch._C._dispatch_dump(f"aten::{name}.{overload}".removesuffix(".default"))
    }


def register(key: str, obstacle: Callable[[int], str | None]) -> torch.library.Library:
    """Serve the ops for ``key``. ``obstacle`` says why a device index can't run our kernels."""
    library = torch.library.Library("aten", "IMPL")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
        for name, overload in overloads():
            packet = getattr(getattr(torch.ops.aten, name), overload)
            stock = torch.library.get_kernel(packet, key)
            handler = _handler(name, overload != "default", stock, obstacle)
            library.impl(packet, handler, key, with_keyset=True, allow_override=True)
    return library


def _handler(
    name: str, has_out: bool, stock: Any, obstacle: Callable[[int], str | None]
) -> Callable[..., Any]:
    op = OPS[name]

    def decline(reason: str, forced: str | None) -> None:
        if forced not in (None, "stock"):
            raise RuntimeError(f"back end {forced!r} cannot serve {name}: {reason}")
        _control.record(name, "stock", reason)

    def handle(keyset: torch.DispatchKeySet, *args: Any, **kwargs: Any) -> Any:
        settings = _control.settings
        if not settings.enabled:
            return stock.call_boxed(keyset, *args, **kwargs)
        forced = settings.backend
        options, outs = kwargs, []
        if has_out:
            options = {k: v for k, v in kwargs.items() if k not in op.out_names}
            outs = [kwargs[label] for label in op.out_names]

        misplaced = has_out and any(out.device != args[0].device for out in outs)
        if misplaced or not op.accepts(*args, **options):
            result = stock.call_boxed(keyset, *args, **kwargs)  # raises the usual error
            decline("these arguments are outside our kernels' contract", forced)
            return result
        if forced == "stock":
            reason: str | None = "forced by use_backend"
        elif forced not in (None, "triton"):
            reason = "on CUDA the back ends are 'triton' and 'stock'"
        elif forced is None and op.hands_over and op.hands_over(*args, **options):
            reason = handover.REASON
        else:
            reason = obstacle(args[0].get_device())
        if reason is None:
            try:
                results, regime = op.compute(*args, **options)
            except Unsupported as error:
                reason = str(error)
        if reason is not None:
            decline(reason, forced)
            return stock.call_boxed(keyset, *args, **kwargs)

        if has_out:
            write_out(name, results, outs)
            results = outs
        if settings.tracing:
            _control.record(name, "triton", regime)
        return results[0] if len(results) == 1 else tuple(results)

    return handle
