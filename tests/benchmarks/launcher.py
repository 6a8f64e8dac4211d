"""`launcher.py REPORT COMMAND…` runs a command, and writes its exit code, seconds, CPU seconds and peak MiB.

Linux starts a child's peak memory at its parent's, so the parent has to be a small process such as this.
"""

import os
import sys
import time

if __name__ == "__main__":
    report, *command = sys.argv[1:]
    start = time.perf_counter()
    _, status, used = os.wait4(os.posix_spawn(command[0], command, os.environ), 0)
    seconds = time.perf_counter() - start
    with open(report, "w") as file:
        code = os.waitstatus_to_exitcode(status)
        print(code, seconds, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024, file=file)
