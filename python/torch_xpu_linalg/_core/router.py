"""Puts the families' Python ops under the dispatcher, and owns the way back to stock's kernels.

Overrides are registered once and then follow the switches: removing stacked overrides out of
order would invalidate the kernels of whoever registered after us.
"""

import threading
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple

import torch
from torch import Tensor

from . import control, private
from .family import FAMILIES, Op, Results
from .faults import KernelFault, Unsupported, warn_of, warn_once
from .outs import write_out


class Half(NamedTuple):
    name: str  # as in the table of ops
    backends: tuple[str, ...]  # that ``use_backend`` may force; the first is the default
    obstacle: Callable[[Tensor], str | None]  # why this first argument's device is left to stock
    stock_uses_cpu: bool = False

    @property
    def is_allowed(self) -> bool:
        """Not while stock is forced, or a back end that only other ops have."""
        return control.settings.backend in (None, *self.backends)


class _Route(NamedTuple):
    family: str
    name: str
    op: Op
    overload: str

    @property
    def label(self) -> str:
        return f"{self.name}.{self.overload}"

    @property
    def handle(self) -> Any:
        return getattr(getattr(torch.ops.aten, self.name), self.overload)


class _Direct(NamedTuple):
    """What routing needs of an ``Op``, for a call that does not come from the dispatcher."""

    compute: Callable[..., Results]
    every_backend: bool
    hands_over: None = None


class _Thread(threading.local):
    declined: str | None = None  # the op that stock is serving for us


_thread = _Thread()
# By dispatch key. A library's registrations last as long as it does.
_installed: dict[str, tuple[Half, list[torch.library.Library]]] = {}
_lock = threading.Lock()
# By the type of device. Tests put the CUDA half under CPU tensors.
_KEYS = {"cuda": "CUDA", "xpu": "XPU", "sycl": "PrivateUse1", "cpu": "CPU"}
# By device. Every launch asks, and torch spells out a device's type anew each time.
_known_keys: dict[torch.device, str] = {}


def _routes(half: Half) -> list[_Route]:
    return [
        _Route(family.name, name, op, overload)
        for family in FAMILIES.values()
        for name, op in family.ops.items()
        if half.name in op.halves
        for overload in ("default", op.out_overload)
    ]


def overloads(half: Half) -> set[str]:
    return {route.label for route in _routes(half)}


def half_serving(device: torch.device) -> Half | None:
    key = _known_keys.get(device)
    if key is None:
        key = _known_keys[device] = _KEYS.get(device.type, "")
    installed = _installed.get(key)
    return installed[0] if installed else None


def uses_cuda(x: Tensor) -> bool:
    half = half_serving(x.device)
    return half is not None and half.name == "cuda"


def registered_overloads(key: str) -> set[str]:
    return overloads(_installed[key][0]) if key in _installed else set()


def displaced(key: str) -> set[str]:
    """The overloads that we registered for ``key``, and another library has since taken."""
    routes = _routes(_installed[key][0]) if key in _installed else []
    return {x.label for x in routes if not private.registered_from(__file__, x.handle, key)}


@contextmanager
def _overriding() -> Iterator[torch.library.Library]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
        yield torch.library.Library("aten", "IMPL")


def install(key: str, half: Half) -> None:
    """Serve a dispatch key, such as ``"CUDA"``, and take back what others have displaced."""
    with _lock:
        wanted = displaced(key) if key in _installed else overloads(half)
        if not wanted:
            return
        with _overriding() as library:
            _installed.setdefault(key, (half, []))[1].append(library)
            for route in _routes(half):
                if route.label in wanted:
                    handler = _handler(route, half, _stock_kernel(route, key))
                    library.impl(route.handle, handler, key, with_keyset=True, allow_override=True)


def _stock_kernel(route: _Route, key: str) -> Callable[..., Any]:
    """The kernel that we displace. Where torch cannot give it, on XPU, it is a trip to the CPU."""
    if hasattr(torch.library, "get_kernel"):
        return torch.library.get_kernel(route.handle, key).call_boxed
    default, out_names = route._replace(overload="default").handle, private.out_names(route.handle)

    def through_cpu(keyset: torch.DispatchKeySet, *args: Any, **kwargs: Any) -> Any:
        outs = {label: kwargs.pop(label) for label in out_names}
        tensors = [x for x in (*args, *outs.values()) if isinstance(x, Tensor)]
        if any(x.device != args[0].device for x in tensors):
            raise RuntimeError(f"{route.name}: Expected all tensors to be on the same device")
        on_cpu = default(*(x.cpu() if isinstance(x, Tensor) else x for x in args), **kwargs)
        results = [
            x.to(args[0].device) for x in ([on_cpu] if isinstance(on_cpu, Tensor) else on_cpu)
        ]
        return _delivered(route, results, outs)

    return through_cpu


def _delivered(route: _Route, results: Sequence[Tensor], outs: Mapping[str, Tensor]) -> Any:
    if outs:
        write_out(route.name, route.op, results, outs)
        results = list(outs.values())
    return results[0] if len(results) == 1 else tuple(results)


def _decline(name: str, half: Half, reason: str) -> None:
    forced = control.settings.backend
    if forced not in (None, "stock"):
        raise RuntimeError(f"back end {forced!r} cannot serve {name}: {reason}")
    control.record(name, "stock", reason, half.stock_uses_cpu)


def _try(
    name: str, half: Half, op: Op | _Direct, args: Sequence[Any], options: Mapping[str, Any]
) -> Sequence[Tensor] | None:
    """Our results for valid arguments, or None if stock is to serve them. Either is recorded."""
    forced, reason = control.settings.backend, None
    if forced == "stock" or not (op.every_backend or forced in (None, half.backends[0])):
        reason = "forced by use_backend" if forced == "stock" else f"{forced} has no such op"
        control.record(name, "stock", reason, half.stock_uses_cpu)
        return None
    if forced is not None and forced not in half.backends:
        reason = f"on {half.name.upper()} the back ends are {', '.join(half.backends)}, stock"
    else:
        reason = op.hands_over(*args, **options) if op.hands_over and not forced else None
        reason = reason or half.obstacle(args[0])
    if reason is None:
        try:
            if not control.settings.tracing:
                return op.compute(*args, **options)[0]
            with control.on_behalf_of(name):
                results, regime = op.compute(*args, **options)
            backend = forced or regime.backend or half.backends[0]
            on_cpu = backend == "stock" and half.stock_uses_cpu
            control.record(name, backend, regime.reason, on_cpu, regime.name)
            return results
        except Unsupported as error:
            reason = str(error)
        except KernelFault as fault:
            reason = str(fault)
            if forced is None:
                warn_of(fault)
        except torch.OutOfMemoryError:
            if forced is not None:
                raise
            reason = "there is no memory for our workspace"
            warn_once(f"leaves a call of {name} to stock: {reason}")
    _decline(name, half, reason)
    return None


def attempt(
    family: str, name: str, compute: Callable[..., Results], *args: Any
) -> Sequence[Tensor] | None:
    """Route a call that does not come from the dispatcher, by its first argument's device."""
    half = half_serving(args[0].device)
    if half is None or family not in control.settings.families:
        return None
    declared = FAMILIES[family].ops.get(name)
    return _try(name, half, _Direct(compute, not declared or declared.every_backend), args, {})


def never_compiled(handler: Callable[..., Any]) -> Callable[..., Any]:
    """After a graph break, ``torch.compile`` would trace whatever Python torch calls back."""

    def guarded(*args: Any, **kwargs: Any) -> Any:
        if torch.compiler.is_dynamo_compiling():
            return torch.compiler.disable(handler)(*args, **kwargs)
        return handler(*args, **kwargs)

    return guarded


@never_compiled
def attempt_in_backward(
    family: str, name: str, compute: Callable[..., Results], *args: Any
) -> Sequence[Tensor] | None:
    """A backward pass may run inside a block that forces some other op's back end."""
    half = half_serving(args[0].device)
    return attempt(family, name, compute, *args) if half and half.is_allowed else None


def call_below_autograd(family: str, name: str, a: Tensor) -> Sequence[Tensor]:
    """An op of one valid tensor, for the forward pass of its derivative.

    Where the op is ours in Python, this saves going through the dispatcher to Python twice more.
    """
    half, op = half_serving(a.device), FAMILIES[family].ops[name]
    is_plain = private.are_plain(a) and not (a.is_conj() or a.is_neg())
    if half is None or half.name not in op.halves or not is_plain:
        return getattr(torch.ops.aten, name).default(a)
    results = _try(name, half, op, (a,), {})
    if results is not None:
        return results
    with _declining(name):
        return getattr(torch.ops.aten, name).default(a)


@contextmanager
def _declining(name: str) -> Iterator[None]:
    """While stock serves an op for us, its calls are not tried again."""
    outer, _thread.declined = _thread.declined, name
    try:
        yield
    finally:
        _thread.declined = outer


def _handler(route: _Route, half: Half, stock: Callable[..., Any]) -> Callable[..., Any]:
    family, name, op, _ = route
    out_names = private.out_names(route.handle)

    def hand_over(keyset: torch.DispatchKeySet, args: Any, kwargs: Any) -> Any:
        """Stock's default overload may call its ``out=`` one, which is then not tried again."""
        with _declining(name):
            return stock(keyset, *args, **kwargs)

    def handle(keyset: torch.DispatchKeySet, *args: Any, **kwargs: Any) -> Any:
        if family not in control.settings.families or _thread.declined == name:
            return stock(keyset, *args, **kwargs)
        options, outs = kwargs, {}
        if out_names:
            options = {key: value for key, value in kwargs.items() if key not in out_names}
            outs = {label: kwargs[label] for label in out_names}

        misplaced = outs and any(out.device != args[0].device for out in outs.values())
        if misplaced or not op.accepts(*args, **options):
            result = hand_over(keyset, args, kwargs)  # raises the usual error
            _decline(name, half, "these arguments are outside our kernels' contract")
            return result
        results = _try(name, half, op, args, options)
        if results is None:
            return hand_over(keyset, args, kwargs)
        if args[0].is_inference():  # it has passed autograd by, which so records a driver's views
            results = [x.detach() for x in results]
        return _delivered(route, results, outs)

    return never_compiled(handle)


def define_op(
    schema: str, compute: Callable[..., Any], blank: Callable[..., Any]
) -> torch.library.Library:
    """An op of our own with no derivative, which ``torch.compile`` does not look into.

    ``blank`` makes results of the right shapes. The op lasts as long as the returned library.
    """
    library = torch.library.Library("torch_xpu_linalg", "FRAGMENT")
    name = library.define(schema)
    library.impl(name, compute, "CompositeExplicitAutograd")
    library.impl(name, blank, "Meta")
    # Every other device has a default here, but on torch 2.8 the host device does not.
    library.impl(name, torch.library.fallthrough_kernel, "AutogradPrivateUse1")
    return library


@cache
def install_derivatives(key: str) -> torch.library.Library:
    """Serve the autograd key above ``key``. The cache keeps the registrations alive."""
    with _overriding() as library:
        for family in FAMILIES.values():
            for name, ours in family.derivatives.items():
                overload = getattr(torch.ops.aten, name).default
                if stock := private.stock_autograd(overload):
                    handler = _differentiating(family.name, ours, stock)
                    library.impl(overload, handler, f"Autograd{key}", allow_override=True)
    return library


def _differentiating(
    family: str, ours: Callable[..., Any], stock: Callable[..., Any]
) -> Callable[..., Any]:
    """Forward mode and ``torch.func`` keep PyTorch's formulas, which run on our kernels too."""

    def handle(*args: Any, **kwargs: Any) -> Any:
        settings = control.settings
        if (
            family in settings.families
            and settings.backend != "stock"
            and torch.is_grad_enabled()
            and any(isinstance(x, Tensor) and x.requires_grad for x in args)
            and not private.under_transform()
            and (result := ours(*args, **kwargs)) is not NotImplemented
        ):
            return result
        return stock(*args, **kwargs)

    return never_compiled(handle)
