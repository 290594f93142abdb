"""`python -m ... MODULE [ARGUMENT...]` runs MODULE, then prints its ClickHouse statement count to standard error."""

import atexit
import runpy
import sys

from materialize_pipeline.warehouse.client import Warehouse


def main():
    statement_count, open_client = 0, Warehouse._open_client

    def count_statement(warehouse):
        nonlocal statement_count
        statement_count += 1
        return open_client(warehouse)

    Warehouse._open_client = count_statement
    atexit.register(lambda: print(statement_count, file=sys.stderr))
    runpy.run_module(sys.argv.pop(1), run_name="__main__")


if __name__ == "__main__":
    main()
