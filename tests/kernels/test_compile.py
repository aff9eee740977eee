"""Numba's disk cache is optional."""

import os
import subprocess
import sys

SCRIPT = """
import resource, signal
from xspatial2d.kernels.compile import kernel

@kernel
def compute_answer():
    return {answer}

signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, ({size_limit}, resource.RLIM_INFINITY))
print(compute_answer())
"""


def test_full_cache_is_skipped_and_never_serves_stale_code(tmp_path):
    path = tmp_path / "script.py"
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}

    def run_script():
        command = [sys.executable, "-B", path]
        return int(subprocess.check_output(command, env=environment))

    path.write_text(SCRIPT.format(answer=1, size_limit=10**9))
    assert run_script() == 1
    (index_file,) = tmp_path.rglob("*.nbi")
    # The index fits within this limit, and the compiled code does not.
    path.write_text(SCRIPT.format(answer=2, size_limit=index_file.stat().st_size + 200))
    assert [run_script(), run_script()] == [2, 2]
