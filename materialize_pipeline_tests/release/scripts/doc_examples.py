"""Execute each Python block of the Markdown files below a directory, and print their outputs as JSON."""

import ast
import asyncio
import inspect
import io
import json
import os
import re
import sys
from contextlib import redirect_stdout
from pathlib import Path
from types import SimpleNamespace

import dagster as dg

from materialize_pipeline.cache import PostgresCache

PYTHON_BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
POSTGRES_URL_LITERAL = re.compile(r'"postgresql://[^"]*"')
POSTGRES_URL = os.environ["MATERIALIZE_POSTGRES_URL"]


async def ask_model(text):
    return text.upper()


async def run_async_example(code, namespace):
    """Supply the names that the cache's examples leave to the reader."""
    pages = [SimpleNamespace(url="/pricing", text="plans", checksum="c1")]
    async with PostgresCache(POSTGRES_URL) as cache:
        namespace |= {"cache": cache, "pages": pages, "ask_model": ask_model}
        await eval(code, namespace)


def run_example(source, filename):
    source = POSTGRES_URL_LITERAL.sub(lambda _: repr(POSTGRES_URL), source)
    code, namespace = compile(source, filename, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), {"__name__": "example"}
    if code.co_flags & inspect.CO_COROUTINE:
        asyncio.run(run_async_example(code, namespace))
    else:
        exec(code, namespace)
    if defs := namespace.get("defs"):
        print("materialized:", dg.materialize(defs.assets, resources=defs.resources).success)


def main():
    directory, outputs = Path(sys.argv[1]), {}
    for file in sorted(directory.rglob("*.md")):
        for source in PYTHON_BLOCK.findall(file.read_text()):
            with redirect_stdout(io.StringIO()) as output:
                run_example(source, file)
            outputs.setdefault(str(file.relative_to(directory)), []).append(output.getvalue())
    print(json.dumps(outputs))


main()
