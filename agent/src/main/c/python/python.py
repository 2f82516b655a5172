"""The interpreter's part of ending a Python job; see python.c. It is loaded only for an ending."""

import atexit
import gc
import io
import sys
import traceback
from typing import Callable

HANDLING_ERROR, RAISED, SWALLOWED, FINISHING = 1, 2, 3, 4

NoteStage = Callable[[int], None]


def flush_files(*_: object) -> None:
    for item in gc.get_objects():
        if issubclass(type(item), (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom)):
            try:
                if item.writable():
                    item.flush()
            except (OSError, ValueError, RuntimeError):
                pass  # closed, or its disk is full


registered = False


def interrupt(exit_code: int, has_failed_call: bool, note_stage: NoteStage) -> None:
    """In the main thread. An error that a failed GPU call has raised does the same work, and is left to."""
    global registered
    if not registered:
        registered = True
        atexit.register(note_stage, FINISHING)
    if has_failed_call and hasattr(sys, "last_value"):
        return note_stage(FINISHING)
    if sys.exc_info()[0] is KeyboardInterrupt or (has_failed_call and sys.exc_info()[0]):
        return note_stage(HANDLING_ERROR)

    class JobEnded(BaseException):
        __module__, __qualname__ = "stallwatch", "JobEnded"

        def __del__(self) -> None:
            note_stage(SWALLOWED)

    note_stage(RAISED)
    raise JobEnded("the job is terminated with exit code %d" % exit_code)


def finish_without_main(*_: object) -> None:
    """On a thread of ours, when the main thread takes no exception or has swallowed it."""
    threading = sys.modules.get("threading")
    frames = sys._current_frames()
    frame = frames.get(threading.main_thread().ident) if threading else list(frames.values())[-1]
    if frame:
        print("stallwatch: the main thread has not exited; its stack:", file=sys.stderr)
        traceback.print_stack(frame)
    atexit._run_exitfuncs()
    flush_files()
