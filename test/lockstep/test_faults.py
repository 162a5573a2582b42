"""Each kind of fault fails, with its place, and its sound neighbour passes."""

import pytest
import torch

from lockstep import Fault
from support import in_lockstep
from torch_xpu_linalg import portable
from torch_xpu_linalg.portable import Grid
from torch_xpu_linalg.portable.sharing import mailbox_bytes

# Each line is a kernel, and they are compiled as one. There is a number for each work-item.
BODIES = {
    "sound": "x = over_group(x, local, kSum) + from_lane(x, 3) + in_any_lane(i == 40);",
    "sound_wait": "out[i] = x; await_groups(count, 2); x = out[127 - i]; await_groups(count, 4);",
    "sound_mail": "box.post(0, i, x); barrier(); box.collect<1>(0, 127 - i, 128, 128, take);",
    "never_posted": "box.post(0, i, x); barrier(); box.collect<1>(2, i, 128, 128, take);",
    "unwritten": "x = local[item()];",
    "shuffle_or_barrier": "if (lane() == 0) { x = sub_group_in_group(); } barrier();",
    "two_shuffles": "if (lane() < 9) { x = from_lane(x, 0); } else { x = from_lane(x, 0); }",
    "lanes_exit": "if (lane() > 20) { return; } x = from_partner(x, 1);",
    "warp_exits": "if (item() >= 32) { return; } barrier();",
    "two_barriers": "if (item() < 32) { barrier(); } else { barrier(); }",
    "sources_differ": "x = from_lane(x, lane() / 2);",
    "no_such_lane": "x = from_partner(x, 32);",
    "too_few_arrive": "await_groups(count, 3);",
    "after_local": "x = local[item() + 1];",
    "before_local": "x = local[item() - 1];",
    "after_tensor": "out[i + 1] = x;",
    "misaligned": "*reinterpret_cast<Line*>(out) = *reinterpret_cast<Line*>(local + *count + 1);",
    "lanes_race": "local[item()] = x; x = local[item() ^ 1];",
    "warps_race": "local[item()] = x; sycl::group_barrier(sub_group()); x = local[item() ^ 32];",
    "overwritten": "local[item()] = x; barrier(); x = local[63 - item()]; local[item()] = 0;",
    "groups_race": "out[i] = x; barrier(); x += out[127 - i];",
}
START = """#include "Mailbox.h"
KERNEL void broken(Real* out, int* count, char* mail, int body, LocalMemory<Line> memory) {
  Real* local = Arena(memory[0].bytes).take<Real>(group_size());
  const int i = group_index() * group_size() + item();
  Real x = i;
  Arena shared(mail);
  const Mailbox<Real> box(shared, 128);
  const auto take = [&](int, Real posted) { x = posted; };
"""
GRID = Grid(2, 64, 256)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("family")
    (folder / "kernels").mkdir()
    lines = [f"  if (body == {i}) {{ {body} }}\n" for i, body in enumerate(BODIES.values())]
    (folder / "kernels" / "Broken.cpp").write_text("".join([START, *lines, "  out[i] = x;\n}\n"]))
    kernel = portable.Kernel(folder / "driver.py", "Broken.cpp", "broken")

    def call(name, grid=GRID, cooperative=True):
        out, count = torch.zeros(128), torch.zeros(1, dtype=torch.int32)
        with in_lockstep():
            launch = kernel.on(out, COOPERATIVE=cooperative)
            mail = torch.zeros(mailbox_bytes(128, 4, cooperative), dtype=torch.uint8)
            launch(grid, out=out, count=count, mail=mail, body=list(BODIES).index(name))
        return out

    return call


def test_collectives_give_their_values(run):
    x = torch.arange(128.0)
    sums, fourths = x.view(2, 64).sum(1).repeat_interleave(64), x[3::32].repeat_interleave(32)
    assert torch.equal(run("sound"), sums + fourths + (x // 32 == 1))
    assert torch.equal(run("sound_wait"), x.flip(0))
    assert torch.equal(run("sound_mail"), x.flip(0))


def test_local_memory_starts_as_nan(run):
    assert run("unwritten").isnan().all()


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("shuffle_or_barrier", "0 is at a broadcast.*Scalar.h.*1 is at a work-group's barrier"),
        ("two_shuffles", "0 is at a broadcast.*but work-item 9 is at a broadcast"),
        ("lanes_exit", "0 is at a shuffle by xor.*but work-item 21 has exited"),
        ("warp_exits", "0 is at a work-group's barrier.*but work-item 32 has exited"),
        ("two_barriers", "0 is at a work-group's barrier.*32 is at a work-group's barrier"),
        ("sources_differ", "work-items 0 and 2 pass 0 and 1"),
        ("no_such_lane", "reads from lane 32"),
        ("too_few_arrive", "waits for ever, at a counter that stays at 2"),
        ("never_posted", "waits for ever"),
        ("after_local", "work-item 63 reaches outside.*byte 256 of local memory, which has 256"),
        ("before_local", "work-item 0 reaches outside.*byte -4 of local memory"),
        ("after_tensor", "work-group 1, work-item 63 reaches outside.*byte 512 of `out`"),
        ("misaligned", "misaligned"),
    ],
)
def test_a_fault_is_named_with_its_line(run, name, message):
    with pytest.raises(Fault, match=f"(?s)^broken of Broken.cpp.*{message}") as caught:
        run(name)
    line = START.count("\n") + list(BODIES).index(name) + 1
    assert f"Broken.cpp:{line}: " in str(caught.value)


@pytest.mark.parametrize("name", ["lanes_race", "warps_race", "overwritten", "groups_race"])
def test_a_missing_barrier_is_a_race(run, name):
    with pytest.raises(Fault, match=r"a race: .* changes `out`"):
        run(name)


def test_a_write_just_past_an_odd_size_is_seen(run):
    with pytest.raises(Fault, match="writes outside the 252 bytes of local memory"):
        run("lanes_race", GRID._replace(local_bytes=252))


def test_work_groups_wait_for_each_other_only_in_a_cooperative_launch(run):
    with pytest.raises(Fault, match="waits for ever"):
        run("sound_wait", cooperative=False)


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        (Grid(1, 48), "whole warps"),
        (Grid(1, 1024), "up to 512"),
        (Grid(1, 32, 228 << 10), "bytes of local memory"),
        (Grid(5, 512), "only 4 work-groups"),
        (Grid(5, 32, 120 << 10), "only 4 work-groups"),
    ],
)
def test_a_launch_must_fit_the_device(run, grid, message):
    with pytest.raises(Fault, match=message):
        run("sound", grid)
