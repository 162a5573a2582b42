"""Every private name of torch and Triton that the package uses, each with what stands in for it.

A release may drop any of them. We then lose some speed, or hand the call to stock.
"""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from operator import attrgetter
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad


def _find(path: str, substitute: Any) -> Any:
    try:
        return attrgetter(path)(torch)
    except AttributeError:
        return substitute


def is_xpu_build() -> bool:
    return bool(_find("xpu._is_compiled", lambda: getattr(torch.version, "xpu", None))())


_functorch_is_active: Callable[[], bool] = _find("_C._are_functorch_transforms_active", None) or (
    lambda: True
)


def under_transform() -> bool:
    """Whether ``torch.func`` or forward mode may be active, which ``requires_grad`` hides."""
    return _functorch_is_active() or getattr(forward_ad, "_current_level", 0) >= 0


_is_subclass_like: Callable[[Tensor], bool] = _find("_C._dispatch_isTensorSubclassLike", None) or (
    lambda tensor: True
)


def are_plain(*tensors: Tensor) -> bool:
    """Whether a kernel may read their memory: no subclass, transform or mode stands before it."""
    return not (any(map(_is_subclass_like, tensors)) or under_transform())


def stock_autograd(overload: Any) -> Callable[..., Any] | None:
    """An overload with PyTorch's own derivative, which stays registered under the alias key."""
    call = getattr(overload, "_op_dk", None)
    return call and (lambda *args, **kwargs: call(torch.DispatchKey.Autograd, *args, **kwargs))


def registered_from(file: str, overload: Any, key: str) -> bool:
    """Whether ``file`` registered the active kernel. If torch does not say, we assume so."""
    dump = _find("_C._dispatch_dump", None)
    places = file, "/dev/null"  # which torch 2.8 gives for every registration from Python
    return dump is None or any(
        f"\n{key}: registered at {x}:" in dump(overload.name()) for x in places
    )


def _public_schema(overload: Any) -> Any:
    from torch.fx.operator_schemas import get_signature_for_torch_op

    found: Any = get_signature_for_torch_op(overload, return_schemas=True)
    _, (schema,) = found
    return schema


def out_names(overload: Any) -> tuple[str, ...]:
    schema = getattr(overload, "_schema", None) or _public_schema(overload)
    return tuple(argument.name for argument in schema.arguments if argument.is_out)


def _copy_each(targets: Sequence[Tensor], sources: Sequence[Tensor]) -> None:
    for target, source in zip(targets, sources, strict=True):
        target.copy_(source)


copy_each: Callable[[Sequence[Tensor], Sequence[Tensor]], Any] = _find("_foreach_copy_", _copy_each)

cuda_device: Callable[[int], AbstractContextManager[Any]] = _find(
    "cuda._DeviceGuard", torch.cuda.device
)

cuda_current_device: Callable[[], int] = _find("_C._cuda_getDevice", torch.cuda.current_device)

cuda_stream_handle: Callable[[int], int] = _find(
    "_C._cuda_getCurrentRawStream", lambda index: torch.cuda.current_stream(index).cuda_stream
)

_empty_strided_cuda = _find("_C._dynamo.guards._empty_strided_cuda", None)


def cuda_empty_strided(shape: Sequence[int], strides: Sequence[int], dtype: torch.dtype) -> Tensor:
    """On the current device, in Inductor's way: the public one costs a tiny call 15% more.

    But only the public one fills the memory with NaN in deterministic mode.
    """
    if _empty_strided_cuda is None or torch.are_deterministic_algorithms_enabled():
        return torch.empty_strided(shape, strides, dtype=dtype, device="cuda")
    return _empty_strided_cuda(shape, strides, dtype)


def gluon_source_class() -> Any:
    """Without it the kernel fails to compile, and so the call goes to stock."""
    from triton.experimental.gluon._runtime import GluonASTSource

    return GluonASTSource


def reinterpret_name(descriptor_class: type) -> str:
    """Gluon's method that gives shared memory another shape, which is public from Triton 3.9."""
    return "reinterpret" if hasattr(descriptor_class, "reinterpret") else "_reinterpret"


def privateuse1_slot() -> tuple[str, Callable[[str, Any], None]]:
    """The name of the back end that has PrivateUse1, and the function that gives one its module.

    Nothing public does either, so without them this raises ``AttributeError``.
    """
    return torch._C._get_privateuse1_backend_name(), torch._register_device_module


def module_to_parser() -> Callable[..., Any] | None:
    """What a function mode sees of ``nn.Module.to``, besides each parameter's ``Tensor.to``."""
    return _find("_C._nn._parse_to", None)


def run_backward(output: Tensor, gradient: Tensor) -> None:
    """``backward()``, which would also leave Python's context variables on autograd's thread."""
    run = _find("autograd.Variable._execution_engine.run_backward", None)
    if run is None:
        torch.autograd.backward(output, gradient, retain_graph=True)
    else:
        run((output,), (gradient,), True, False, (), True, True)
