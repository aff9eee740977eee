"""Cancellation of tasks when the interpreter exits."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).parents[2]

# Prints a line when a worker thread is about to enter a kernel that would run for hours.
LONG_KERNEL_SCRIPT = """
from tests.helpers import generate_noise, make_raster
from xspatial2d.neighbourhood import grid

source = make_raster(generate_noise((2000, 2000), dtype="f4"))
source[:9, :9].s2d.{method}(b=0.3).compute()  # Compiles the kernel.
get_cancel_flag = grid.get_cancel_flag

def announce_kernel():
    print("started", flush=True)
    return get_cancel_flag()

grid.get_cancel_flag = announce_kernel
source.s2d.{method}(b=190).compute()
"""

EXIT_HOOK_SCRIPT = """
import threading
from xspatial2d.runtime import cancellation

def count_hooks():
    return len(threading._threading_atexits)

def use_flag_in_thread():
    thread = threading.Thread(target=cancellation.get_cancel_flag)
    thread.start()
    thread.join()

initial_count = count_hooks()
for _ in range(2):
    use_flag_in_thread()
    assert count_hooks() == initial_count + 1
"""

LATE_FIRST_USE_SCRIPT = """
import threading
from xspatial2d.runtime import cancellation

def print_flag_during_shutdown():
    threading.main_thread().join()
    print(cancellation.get_cancel_flag()[0])

threading.Thread(target=print_flag_during_shutdown).start()
"""


@pytest.mark.parametrize("method", ["sda", "sdo"])
def test_sigint_cancels_long_running_kernel(method):
    command = [sys.executable, "-c", LONG_KERNEL_SCRIPT.format(method=method)]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, cwd=REPOSITORY
    ) as process:
        try:
            assert process.stdout.readline().startswith(b"started")
            process.send_signal(signal.SIGINT)
            _, stderr = process.communicate(timeout=120)
            assert b"KeyboardInterrupt" in stderr
        finally:
            process.kill()


def test_exit_hook_is_registered_once_on_first_use():
    subprocess.run([sys.executable, "-c", EXIT_HOOK_SCRIPT], cwd=REPOSITORY, check=True)


def test_cancel_flag_is_set_if_first_used_during_shutdown():
    command = [sys.executable, "-c", LATE_FIRST_USE_SCRIPT]
    assert subprocess.check_output(command, cwd=REPOSITORY, text=True).strip() == "True"
