"""termination.py SCENARIO KERNEL: runs one scenario, in which the kernel is healthy, faults or stalls."""

import atexit
import ctypes
import logging
import multiprocessing
import os
import signal
import sys
import threading
import time
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path
from typing import Any, Callable, List

import endings

KERNELS = {"healthy": (b"spin", 1), "fault": (b"write_astray", 8), "stall": (b"spin", 25000)}
BLOCKED_SECONDS = 0 if sys.argv[2] == "healthy" else 25


def run_kernel() -> None:
    """Ignores the result, so that only Stallwatch can end a job whose kernel has failed."""
    endings.run_kernel(*KERNELS[sys.argv[2]])
    print("worker_pids", *(child.pid for child in multiprocessing.active_children()), file=sys.stderr)
    time.sleep(BLOCKED_SECONDS)


def call_without_builtins() -> None:
    namespace = {"__builtins__": {}, "initialize": endings.cuda.cuInit, "sleep": time.sleep}
    eval("initialize(0), sleep(0.01), (lambda: 0)()", namespace)
    endings.run_kernel(*KERNELS[sys.argv[2]])
    eval(f"sleep({BLOCKED_SECONDS})", namespace)


def print_interpreter_changes() -> None:
    def take_snapshot() -> List[object]:
        handlers = [signal.getsignal(number) for number in range(1, signal.NSIG)]
        return [*handlers, *sorted(sys.modules), sys.excepthook, threading.enumerate()]

    events = set()
    sys.addaudithook(lambda event, _: events.add(event))
    snapshot = take_snapshot()
    run_kernel()
    time.sleep(0.2)
    print("changed:", [item for item in take_snapshot() if item not in snapshot])
    print("audited:", sorted(events & {"import", "compile", "exec"}))


def handle_sigurg() -> None:
    signal.signal(signal.SIGURG, lambda *_: print("the job's handler ran"))
    run_kernel()


def use_gpu_in_thread() -> None:
    """The main thread sleeps from before the first GPU call, and ignores SIGINT as in a shell's background job."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Timer(0.2, run_kernel).start()
    time.sleep(BLOCKED_SECONDS or 0.5)


def fork_in_thread() -> None:
    """The GPU is used by a child whose main thread is not the initial thread of the program."""

    def run_child() -> None:
        child = multiprocessing.get_context("fork").Process(target=run_kernel)
        child.start()
        child.join()
        print("child exit code", child.exitcode)

    thread = threading.Thread(target=run_child)
    thread.start()
    thread.join()


def open_idle_process_executor() -> None:
    executor = ProcessPoolExecutor(2)
    executor.submit(int).result()
    run_kernel()


def run_busy_executor(executor: Executor) -> None:
    with executor:
        for _ in range(4):
            executor.submit(time.sleep, BLOCKED_SECONDS)
        run_kernel()


def open_busy_process_executor() -> None:
    run_busy_executor(ProcessPoolExecutor(2, initializer=signal.signal, initargs=(signal.SIGTERM, signal.SIG_IGN)))


def open_busy_thread_executor() -> None:
    run_busy_executor(ThreadPoolExecutor(2))


def open_busy_pool() -> None:
    pool = multiprocessing.Pool(2)
    pool.map_async(time.sleep, [BLOCKED_SECONDS] * 4)
    run_kernel()


def start_child_process() -> None:
    multiprocessing.Process(target=time.sleep, args=(BLOCKED_SECONDS,)).start()
    run_kernel()


def swallow_with_open_executor() -> None:
    executor = ProcessPoolExecutor(2)
    executor.submit(int).result()
    try:
        run_kernel()
    except BaseException:
        pass
    time.sleep(BLOCKED_SECONDS)


def write_checkpoint() -> None:
    time.sleep(1.5)  # longer than the grace period for tasks from before the termination
    Path("checkpoint").write_text("complete")


def submit_during_cleanup() -> None:
    with ProcessPoolExecutor(1) as executor:
        executor.submit(int).result()
        try:
            run_kernel()
        finally:
            executor.submit(write_checkpoint)


def stall_with_gil() -> None:
    endings.cuda.cuCtxSynchronize = ctypes.PyDLL("libcuda.so.1").cuCtxSynchronize  # type: ignore[attr-defined]
    endings.run_kernel(*KERNELS[sys.argv[2]])
    print("continued after the call")


def raise_cuda_error() -> None:
    """Native code raises the result as an exception, as PyTorch does."""
    check_result: Any = {0: 0}.__getitem__
    endings.cuda.cuCtxSynchronize.restype = check_result
    run_kernel()


def log_cuda_error() -> None:
    logging.basicConfig(filename="job.log")
    try:
        raise_cuda_error()
    except KeyError:
        logging.exception("training failed")


if __name__ == "__main__":
    atexit.register(os.write, sys.stdout.fileno(), b"atexit ran\n")
    scenario: Callable[[], None] = globals()[sys.argv[1]]
    try:
        scenario()
    finally:
        print("finally ran", flush=True)
