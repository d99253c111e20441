"""Made-up events of torch's profiler, as a CUDA call would give them."""

from torchhound.measure.worker.stacks import Stacks
from torchhound.measure.worker.torch_events import Event, add_calls

MODULE_CALL = ("module.py", 1, "__call__")


def own_times(*events):
    stacks = Stacks()
    add_calls(stacks, events, [Event("", 0, 1000)], MODULE_CALL)

    def path(node):
        return (*path(node.parent), node.frame[2]) if node.parent else ()

    return {" ".join(path(node)): node.nanoseconds for node in stacks.nodes}


def test_an_operator_is_not_counted_again_in_its_caller():
    assert own_times(
        Event("nn.Module: Linear_0", 0, 900),
        Event("a.py(3): forward", 100, 800),
        Event("a label", 150, 950, is_label=True, id=1),
        Event("<built-in function linear>", 200, 700),
        Event("aten::linear", 250, 650, id=2),
        Event("aten::addmm", 300, 600, id=3),
        Event("b.py(1): another_thread", 0, 1000, thread=7),
        Event("aten::prepared_outside", 1100, 1200, id=4),
    ) == {
        "": 100,
        "__call__": 200,
        "__call__ forward": 300,
        "__call__ forward aten::linear": 100,
        "__call__ forward aten::linear aten::addmm": 300,
    }


def test_a_kernel_counts_once_for_its_operator_and_waits_for_it_do_not_count():
    assert own_times(
        Event("a.py(3): step", 0, 1000),
        Event("a label", 5, 990, is_label=True, id=1),
        Event("aten::mm", 10, 60, id=2),
        Event("cudaLaunchKernel", 20, 40, id=3, linked_id=2),
        Event("aten::item", 100, 700, id=3),
        Event("cudaMemcpyAsync", 110, 650, id=4, linked_id=3),
        Event("cudaStreamSynchronize", 650, 690, id=5, linked_id=3),
        Event("cuLaunchKernel", 700, 720, id=6, linked_id=1),
        Event("cudaDeviceSynchronize", 750, 950, id=7),
        Event("gemm", 40, 640, on_device=True, id=3, linked_id=2),
        Event("Memcpy DtoH", 640, 645, on_device=True, id=4, linked_id=3),
        Event("triton_add", 730, 940, on_device=True, id=6, linked_id=1),
        Event("a label", 40, 940, on_device=True, is_label=True, id=1, linked_id=2),
        Event("of the next input", 1100, 1500, on_device=True, id=9, linked_id=8),
    ) == {"": 0, "step": 150, "step aten::mm": 50 + 600, "step aten::item": 20 + 5, "step triton_add": 210}


def test_the_wait_for_autograds_thread_is_not_the_callers_time():
    assert own_times(
        Event("graph.py(9): backward", 0, 1000),
        Event("<built-in method run_backward>", 50, 950),
        Event("autograd::engine::evaluate_function: MmBackward0", 100, 900, thread=2, id=1),
        Event("MmBackward0", 110, 890, thread=2, id=2),
        Event("aten::mm", 200, 800, thread=2, id=3),
    ) == {"": 0, "backward": 200, "backward MmBackward0": 200, "backward MmBackward0 aten::mm": 600}
