import pytest

MIB = 1 << 20


def grown(measured):
    return {
        name: (pair.treatment.samples["host_memory"][0] - pair.control.samples["host_memory"][0]) / MIB
        for name, pair in measured.items()
    }


def test_child_processes_count_and_shared_pages_count_once(one_pair):
    measured = one_pair("""
        import subprocess
        def child(size, seconds):
            ready, tell = os.pipe()
            if (pid := os.fork()) == 0:
                held = b"x" * size
                os.write(tell, b".")
                time.sleep(seconds)
                os._exit(0)
            os.read(ready, 1)
            return pid
        def bench_workers():
            for _ in range(2):
                child(toy.NEW * 30 << 20, 600)
            return toy.rest
        def bench_sharing():
            held = b"x" * (60 << 20)
            for _ in range(3 if toy.NEW else 1):
                child(0, 600)
            return lambda: len(held)
        def bench_one_call():
            naps = [0.3]
            return lambda: naps and os.waitpid(child(toy.NEW * 60 << 20, naps.pop()), 0) and None
        def bench_program():
            code = f"held = b'x' * {toy.NEW * 60 << 20}; print(flush=True); import time; time.sleep(600)"
            subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE).stdout.readline()
            return toy.rest
    """)
    assert grown(measured) == pytest.approx(
        {"workers": 60, "sharing": 0, "one_call": 60, "program": 60}, abs=6
    )


def test_mapped_files_change_no_peak(one_pair, tmp_path):
    (tmp_path / "library").write_bytes(bytes(50 * MIB))
    measured = one_pair("""
        import mmap
        def touched():
            library = mmap.mmap(os.open("library", os.O_RDONLY), 0, prot=mmap.PROT_READ)
            if toy.NEW:
                library[::4096]
            time.sleep(0.2)
            return library
        def peak():
            held = b"x" * (100 << 20)
            time.sleep(0.2)
        def bench_mapped_after_the_peak():
            library = peak() or touched()
            return lambda: len(library)
        def bench_unmapped_after_the_peak():
            with touched():
                peak()
            return toy.rest
    """)
    assert grown(measured) == pytest.approx(dict.fromkeys(measured, 0), abs=5)
