import pytest
import torch

pytest.register_assert_rewrite("support")


@pytest.fixture(autouse=True)
def nan_filled_allocations():
    """Deterministic mode fills what ``torch.empty`` returns with NaN, exposing reads of it."""
    # The public switch also imports Inductor, which costs each worker seconds.
    torch._C._set_deterministic_algorithms(True, warn_only=True)
    yield
    torch._C._set_deterministic_algorithms(False)
