"""Settings of the interpreter and the allocator that suit batches of many short-lived objects."""

import ctypes
import gc
import sys
import threading
import time

# From glibc's malloc.h.
_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8

_TIDY_SECONDS = 30

_libc = ctypes.CDLL(None) if sys.platform == "linux" else None


def tune() -> None:
    # Rows hold no cycles and are freed by their counts, so collections would only walk over live batches.
    gc.set_threshold(100_000)
    if mallopt := getattr(_libc, "mallopt", None):
        # By default each batch's buffers go back to the kernel, and the next batch faults them in again.
        mallopt(_MMAP_THRESHOLD, 4 * 2**20)
        mallopt(_TRIM_THRESHOLD, 16 * 2**20)
        mallopt(_ARENA_MAX, 4)  # Each arena keeps that much, and each of the store's threads would have its own.


def keep_tidy() -> None:
    """Tuned so, the collector and the allocator hardly ever clear away a replaced client or transform by themselves."""

    def tidy() -> None:
        while True:
            time.sleep(_TIDY_SECONDS)
            gc.collect()
            if trim := getattr(_libc, "malloc_trim", None):
                trim(0)

    # In a thread of its own, because freeing a Kafka client waits for that client's threads.
    threading.Thread(target=tidy, name="tidy", daemon=True).start()
