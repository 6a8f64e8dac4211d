"""`launcher.py REPORT COMMAND…` runs a command, and writes its exit code, seconds, CPU seconds and peak MiB.

Linux starts a child's peak memory at its parent's, so the parent has to be a small process such as this. The
peak is the sum of those of the command and its children.
"""

import os
import sys
import threading
import time

peaks = {}


def watch_children(pid):
    while True:
        time.sleep(0.5)
        try:
            with open(f"/proc/{pid}/task/{pid}/children") as children:
                for member in (pid, *children.read().split()):
                    with open(f"/proc/{member}/status") as status:
                        peaks[member] = int(status.read().split("VmHWM:")[1].split()[0])
        except OSError, IndexError:  # It has just ended.
            pass


if __name__ == "__main__":
    report, *command = sys.argv[1:]
    start = time.perf_counter()
    pid = os.posix_spawn(command[0], command, os.environ)
    threading.Thread(target=watch_children, args=(pid,), daemon=True).start()
    _, status, used = os.wait4(pid, 0)
    seconds = time.perf_counter() - start
    with open(report, "w") as file:
        code = os.waitstatus_to_exitcode(status)
        print(code, seconds, used.ru_utime + used.ru_stime, max(used.ru_maxrss, sum(peaks.values())) / 1024, file=file)
