"""Prepares the standard library for the termination of a job; python.c loads it only then.

Work from before the termination may never complete, so a wait for it ends after GRACE_SECONDS in
which the job saves nothing. Threads and tasks that the job's clean-up code starts are awaited.
"""

import sys
import time
from typing import Any, Callable, Iterable, List, Optional, Set

GRACE_SECONDS = 1.0
POLL_INTERVAL_SECONDS = 0.01

Predicate = Callable[[], object]


class JobEnded(BaseException):
    """Heads the traceback of an error that follows a CUDA call which Stallwatch made fail."""

    __module__ = "stallwatch"


class GracePeriod:
    """A timeout shared by a group of waits. It starts at the first, and restarts while is_extended() is true."""

    def __init__(self, is_extended: Predicate) -> None:
        self.is_extended = is_extended
        self.deadline: Optional[float] = None

    def wait_while(self, is_pending: Predicate) -> None:
        while is_pending():
            if self.deadline is None or self.is_extended():
                self.deadline = time.monotonic() + GRACE_SECONDS
            if time.monotonic() >= self.deadline:
                return
            time.sleep(POLL_INTERVAL_SECONDS)


def get_loaded_attribute(module_name: str, name: str, default: Any = None) -> Any:
    """Returns default if the job has not imported module_name, or its version has no such attribute."""
    return getattr(sys.modules.get(module_name), name, default)


def stop_processes(processes: List[Any], is_saving: Predicate) -> None:
    """Sends SIGTERM to each multiprocessing.Process, and SIGKILL to those that outlive a grace period."""
    for process in processes:
        process.terminate()
    GracePeriod(is_saving).wait_while(lambda: any(process.is_alive() for process in processes))
    for process in processes:
        process.kill()


def limit_join(worker: Any, wait: Callable[[Any], None], is_limited: Predicate = lambda: True) -> None:
    """Makes worker.join() without a timeout call wait(worker) instead, whenever is_limited() is true."""
    original_join = worker.join

    def join(timeout: Optional[float] = None) -> None:
        if timeout is None and is_limited():
            wait(worker)
        else:
            original_join(timeout)

    worker.join = join


def track_cleanup_futures(threading: Any) -> Set[Any]:
    """Returns a live set of the incomplete futures that the main thread or a new thread submits from now on."""
    futures: Set[Any] = set()
    background_threads = set(threading.enumerate()) - {threading.main_thread()}

    def wrap_submit(original_submit: Callable[..., Any]) -> Callable[..., Any]:
        def submit(*arguments: Any, **keywords: Any) -> Any:
            future = original_submit(*arguments, **keywords)
            if threading.current_thread() not in background_threads:
                futures.add(future)
                future.add_done_callback(futures.discard)
            return future

        return submit

    for executor_class in (
        get_loaded_attribute("concurrent.futures.thread", "ThreadPoolExecutor"),
        get_loaded_attribute("concurrent.futures.process", "ProcessPoolExecutor"),
    ):
        if executor_class:
            executor_class.submit = wrap_submit(executor_class.submit)
    return futures


def limit_executor_joins(threading: Any, is_saving: Predicate) -> None:
    """Executors join their threads in shutdown() and at exit, which waits for every queued task."""
    cleanup_futures = track_cleanup_futures(threading)

    def is_extended() -> object:
        return cleanup_futures or is_saving()

    wakeups_by_manager = get_loaded_attribute("concurrent.futures.process", "_threads_wakeups", {})
    thread_grace_period = GracePeriod(is_extended)

    def wait_for_worker_thread(thread: Any) -> None:
        thread_grace_period.wait_while(thread.is_alive)

    def wait_for_manager_thread(thread: Any) -> None:
        GracePeriod(is_extended).wait_while(thread.is_alive)
        if thread.is_alive():
            # Before Python 3.9, the manager is a plain Thread whose second argument is that dictionary.
            processes_by_pid = thread.processes if hasattr(thread, "processes") else thread._args[1]
            stop_processes(list(processes_by_pid.values()), is_saving)
            thread.join(GRACE_SECONDS)
        # This module keeps the thread referenced, and at exit Python 3.8 would write to its closed pipe.
        wakeups_by_manager.pop(thread, None)

    for thread in list(get_loaded_attribute("concurrent.futures.thread", "_threads_queues", ())):
        limit_join(thread, wait_for_worker_thread)
    for thread in list(wakeups_by_manager):
        limit_join(thread, wait_for_manager_thread)


def limit_child_joins(is_saving: Predicate) -> None:
    """The exit handler of multiprocessing joins every child process. A join by the job itself is unchanged."""
    children = list(get_loaded_attribute("multiprocessing.process", "_children", ()))
    is_exiting = get_loaded_attribute("multiprocessing.util", "is_exiting")
    grace_period = GracePeriod(is_saving)

    def list_live_children() -> List[Any]:
        return [child for child in children if not child._closed and child.is_alive()]

    def wait_for_child(child: Any) -> None:
        grace_period.wait_while(child.is_alive)
        if child.is_alive():
            stop_processes(list_live_children(), is_saving)
            child.join(GRACE_SECONDS)

    for child in children:
        limit_join(child, wait_for_child, is_exiting)


def replace_thread_shutdown(threading: Any) -> None:
    """At exit, joins only the non-daemon threads that start from now on. Executors are still shut down."""
    earlier_threads = set(threading.enumerate())

    def shut_down_threads() -> None:
        for exit_handler in reversed(getattr(threading, "_threading_atexits", [])):  # since Python 3.9
            exit_handler()
        for thread in set(threading.enumerate()) - earlier_threads:
            if not thread.daemon:
                thread.join()

    threading._shutdown = shut_down_threads


def iterate_chain(error: Optional[BaseException]) -> Iterable[BaseException]:
    """Yields error and the exceptions that its traceback shows before it, newest first."""
    visited_ids = set()
    while error is not None and id(error) not in visited_ids:
        visited_ids.add(id(error))
        yield error
        error = error.__cause__ or (None if error.__suppress_context__ else error.__context__)


def attribute_error(error: Optional[BaseException], exit_code: int) -> None:
    """Makes the traceback of error start with a JobEnded that explains CUDA error 702."""
    chain = list(iterate_chain(error))
    if chain and all(type(link).__module__ != JobEnded.__module__ for link in chain):
        chain[-1].__suppress_context__ = False
        chain[-1].__context__ = JobEnded(
            f"Stallwatch is terminating the job with exit code {exit_code}, "
            "and makes its CUDA calls fail with error 702 (launch timeout)"
        )


def wrap_exception_hook(module: Any, get_error: Callable[..., Any], exit_code: int, has_failed_call: Predicate) -> None:
    """Wraps module.excepthook; get_error takes the hook's arguments and returns the uncaught exception."""
    original_hook = module.excepthook

    def handle_exception(*arguments: Any) -> None:
        if has_failed_call():
            attribute_error(get_error(*arguments), exit_code)
        original_hook(*arguments)

    module.excepthook = handle_exception


def attribute_handled_error(exit_code: int, is_saving: Predicate, has_failed_call: Predicate) -> None:
    """Called by python.c in the main thread, for a job that logs the error and does not let it propagate."""
    if has_failed_call():
        attribute_error(sys.exc_info()[1], exit_code)


def prepare_shutdown(exit_code: int, is_saving: Predicate, has_failed_call: Predicate) -> None:
    """Called once by python.c, in any thread."""
    wrap_exception_hook(sys, lambda _type, error, _traceback: error, exit_code, has_failed_call)
    threading = sys.modules.get("threading")
    if threading:
        replace_thread_shutdown(threading)
        limit_executor_joins(threading, is_saving)
        limit_child_joins(is_saving)
        wrap_exception_hook(threading, lambda details: details.exc_value, exit_code, has_failed_call)
