"""CPU time and peak memory of this process. Only the standard library is imported, so as not to add to the peak."""

import resource
import sys
import time

MAXRSS_PER_MEGABYTE = 1 << (20 if sys.platform == "darwin" else 10)


def measure_cpu_seconds(function, *arguments):
    """Return the result of the call, and the CPU seconds that this process spent on it."""
    start_time = time.process_time()
    return function(*arguments), time.process_time() - start_time


def get_peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / MAXRSS_PER_MEGABYTE
