import signal
import subprocess
import sys

from torchhound.base.container_memory import guarding, own_cgroup

HOLD = "import sys; block = b'x' * int(sys.argv[1]); print(flush=True); sys.stdin.read()"


def holder(size):
    process = subprocess.Popen(
        [sys.executable, "-c", HOLD, str(size)], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    )
    process.stdout.readline()
    return process


def test_cgroup_v2_counts_what_cannot_be_reclaimed(tmp_path):
    (tmp_path / "memory.stat").write_text("anon 300\nfile 5000\nshmem 40\npagetables 2\n")
    (tmp_path / "memory.max").write_text("1000\n")
    assert (own_cgroup(tmp_path).limit, own_cgroup(tmp_path).used()) == (1000, 342)

    (tmp_path / "memory.max").write_text("max\n")
    assert own_cgroup(tmp_path) is None


def test_only_the_largest_process_is_ended():
    with holder(1 << 20) as small, holder(1 << 30) as large:

        class Full:
            limit = 1000

            def used(self):
                return 950 if large.poll() is None else 500

        with guarding(Full(), margin=0.1):
            assert large.wait() == -signal.SIGKILL
        assert small.poll() is None
