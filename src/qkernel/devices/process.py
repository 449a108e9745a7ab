"""Whether the process that owns a run is alive, and how this one ended."""

import dis
import os
import socket
import sys
import threading
from types import FrameType

import psutil


def this_process() -> str:
    """Its host, id and start time; the id alone is given out again."""
    return f"{socket.gethostname()} {os.getpid()} {psutil.Process().create_time():.0f}"


def is_alive(owner: str) -> bool:
    """Whether the process that `this_process` described still runs, on this host."""
    host, pid, started = owner.rsplit(maxsplit=2)
    if host != socket.gethostname():
        return False
    try:
        process = psutil.Process(int(pid))
        is_same = abs(process.create_time() - int(started)) < 5
        return is_same and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def program_frame() -> FrameType | None:
    """The main thread's outermost frame, which lasts as long as the program's code runs."""
    frame = sys._current_frames().get(threading.main_thread().ident or 0)
    while frame is not None and frame.f_back is not None:
        frame = frame.f_back
    return frame


def ran_to_its_end(frame: FrameType | None) -> bool:
    """Whether a frame that is over returned, as opposed to being left by an exception.

    Python tells exit handlers nothing about `sys.exit`, not even that it was called. But the frame
    remembers its last instruction.
    """
    if frame is None:
        return False
    last_instruction = dis.opname[frame.f_code.co_code[frame.f_lasti]]
    return last_instruction in ("RETURN_VALUE", "RETURN_CONST")
