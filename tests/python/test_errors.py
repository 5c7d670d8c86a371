"""What goes wrong gives a clear error, never a crash, and leaves the device usable."""

import os
import subprocess
import sys
import textwrap

import pytest
import torch

import pumice


def run_python(script, **environment):
    """Runs a script in a new process, which must exit cleanly. Gives its stderr."""
    prelude = "import pumice, sys; assert 'torch' not in sys.modules\n"
    prelude += "import pytest, torch; pumice.enable()\n"
    command = [sys.executable, "-c", prelude + textwrap.dedent(script)]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, timeout=60)
    assert done.returncode == 0, done.stderr.decode()
    return done.stderr.decode()


def test_enabling_prints_nothing():
    """PyTorch warns when an operator is given a second kernel."""
    assert not run_python("")


def test_no_driver(tmp_path):
    script = """
        assert not torch.vulkan.is_available()
        with pytest.raises(RuntimeError, match="Vulkan.*driver"):
            torch.ones(3).to("vulkan")
        torch.manual_seed(0)
        torch.ones(3, requires_grad=True).sum().backward()
    """
    missing = str(tmp_path / "missing.json")
    run_python(script, VK_DRIVER_FILES=missing, VK_ADD_DRIVER_FILES="", PUMICE_DEVICE="")


def test_two_devices(allow_fallback):
    script = """
        host = torch.randn(4, 6)
        first = host.to("vulkan:0")
        with torch.vulkan.device(1):
            second = first.t()[::2].to("vulkan", torch.float16)
        assert (second.device.index, torch.vulkan.current_device()) == (1, 0)
        assert torch.equal(second.cpu(), host.t()[::2].half())
        assert (second + second).device == second.digamma().device == second.device
        for operator in (torch.add, torch.igamma):
            with pytest.raises(RuntimeError, match="same device"):
                operator(first, host.to("vulkan:1"))
        first.requires_grad_().to("vulkan:1").square().sum().backward()
        assert torch.equal(first.grad.cpu(), 2 * host)
    """
    name = os.environ.get("PUMICE_DEVICE", "0").split(",")[0] or "0"
    run_python(script, PUMICE_DEVICE=f"{name},{name}")


def test_fork_and_then_exit_with_work_in_flight():
    script = """
        import os

        kept = torch.arange(4096.0).to("vulkan")
        if (child := os.fork()) == 0:
            torch.manual_seed(1)
            with pytest.raises(RuntimeError, match="fork"):
                kept.cpu()
            with pytest.raises(RuntimeError, match="fork"):
                torch.empty(3, device="vulkan")
            del kept
            os._exit(0)  # as multiprocessing does: drivers' exit handlers fail in a child
        assert os.waitpid(child, 0)[1] == 0
        assert kept[5].item() == 5
        cycle = [kept[::2].clone() for _ in range(100)]
        cycle.append(cycle)
    """
    run_python(script)


def test_out_of_memory_and_recovery():
    x = torch.arange(3).to("vulkan")
    too_many = 2 * torch.vulkan.get_device_properties().total_memory
    with pytest.raises(torch.OutOfMemoryError):
        torch.empty(too_many, dtype=torch.uint8, device="vulkan")
    with pytest.raises(torch.OutOfMemoryError):
        x.resize_(too_many)
    assert x.clone().tolist() == [0, 1, 2]


def test_no_such_device():
    missing = torch.vulkan.device_count()
    for use in (
        lambda: torch.empty(0, device=f"vulkan:{missing}"),
        lambda: torch.ones(3).vulkan(missing),
        lambda: torch.vulkan.set_device(missing),
        lambda: torch.vulkan.get_device_name(missing),
    ):
        with pytest.raises(RuntimeError, match=f"device {missing}"):
            use()
    assert torch.vulkan.current_device() == 0
    with pytest.raises(ValueError, match="expected a vulkan device, got cpu"):
        torch.vulkan.synchronize("cpu")


def test_a_tensor_left_on_the_cpu(allow_fallback):
    host = torch.ones(3, 3)
    for use in (
        lambda x: torch.linalg.solve_triangular(x, host, upper=True),
        lambda x: torch.linalg.cross(x, x, out=host),
        lambda x: torch.vdot(x[0], x[0], out=torch.ones(())),
    ):
        with pytest.raises(RuntimeError, match="device"):
            use(host.vulkan())


def test_bad_sizes():
    with pytest.raises(RuntimeError, match="negative dimension -1"):
        torch.empty(2, -1, device="vulkan")
    with pytest.raises(RuntimeError, match="overflow"):
        torch.empty(2**40, 2**40, device="vulkan")
    with pytest.raises(RuntimeError, match="negative"):
        torch.empty_strided((2,), (-1,), device="vulkan")
    with pytest.raises(RuntimeError, match="out of bounds"):
        torch.empty(4, device="vulkan").as_strided((5,), (1,))


def test_a_storage_freed_from_under_its_tensor():
    x = torch.empty(4, device="vulkan")
    x.untyped_storage().resize_(0)
    with pytest.raises(RuntimeError, match="storage"):
        x.cpu()


def test_sparse_tensors_are_refused(allow_fallback):
    with pytest.raises(NotImplementedError, match="no sparse"):
        torch.eye(3).vulkan().to_sparse()


def test_a_build_for_another_torch_release(monkeypatch):
    monkeypatch.setattr(torch, "__version__", "2.99.0")
    with pytest.raises(ImportError, match=r"built for torch .* 2\.99\.0 is installed.*pip install"):
        pumice.enable()
