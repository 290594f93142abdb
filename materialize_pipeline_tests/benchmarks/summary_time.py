"""Prints the summary of the home in the current directory, and then the CPU seconds that it took.

With `--invalidate`, the stored summary is discarded first. The time includes importing the summary's modules.
"""

import sys
import time

from materialize_pipeline.pipeline import Pipeline


def main(should_invalidate):
    stores = Pipeline().stores
    stores.warehouse.rows(tuple[int], "SELECT count() FROM state FINAL")  # Opens the engine before the timer starts.
    if should_invalidate:
        stores.warehouse.execute("INSERT INTO state SELECT 'summary', '{}'")
    start_time = time.process_time()
    from materialize_pipeline.analytics.selection import Selection
    from materialize_pipeline.analytics.summary import read_summary
    from materialize_pipeline.report.summary import render_summary

    print(render_summary(read_summary(stores.warehouse, stores.settings, Selection())))
    print(time.process_time() - start_time)


if __name__ == "__main__":
    main("--invalidate" in sys.argv)
