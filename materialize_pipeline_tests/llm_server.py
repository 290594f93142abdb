"""Runs the fake LLM server: `python -m materialize_pipeline_tests.llm_server --port N [--latency SECONDS]`."""

import argparse
import threading
from contextlib import suppress

from materialize_pipeline_tests.fakes.llm import LlmServer


def main():
    parser = argparse.ArgumentParser(description="A fake OpenAI-compatible server on loopback.")
    parser.add_argument("--port", type=int, default=0)
    parser.add_argument("--latency", type=float, default=0.0, metavar="SECONDS")
    with LlmServer(**vars(parser.parse_args())) as server, suppress(KeyboardInterrupt):
        print(server.url, flush=True)
        threading.Event().wait()


if __name__ == "__main__":
    main()
