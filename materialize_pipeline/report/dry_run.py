"""The output of `run --dry-run`. `estimate` is None if the local categorizer would answer."""

import msgspec

from materialize_pipeline.domain.usage import TokenUsage
from materialize_pipeline.report.formatting import build_usage_fields, format_usage
from materialize_pipeline.settings import Settings
from materialize_pipeline.steps.chunk.llm_categorizer import RequestEstimate
from materialize_pipeline.warehouse.answers import UnitCounts


def encode_dry_run(counts: UnitCounts, estimate: RequestEstimate | None, settings: Settings) -> bytes:
    usage_fields = build_usage_fields(_get_usage(estimate), settings)
    return msgspec.json.encode(msgspec.to_builtins(counts) | {"dry_run": True} | usage_fields)


def render_dry_run(counts: UnitCounts, estimate: RequestEstimate | None, settings: Settings) -> str:
    usage = _get_usage(estimate)
    lines = [f"{counts.unfinished:,} of {counts.units:,} units need an answer."]
    if estimate:
        lines += [
            f"They have {estimate.units:,} distinct pieces of evidence, "
            f"of which the cache answers {estimate.cached:,}.",
            f"{settings.model} would take about {format_usage(usage, settings)}. Nothing was sent.",
        ]
    else:
        lines.append("The local categorizer would answer: 0 LLM requests, 0 tokens.")
    if settings.max_tokens is not None and usage.input_tokens + usage.output_tokens > settings.max_tokens:
        lines.append(f"The budget of {settings.max_tokens:,} tokens would stop the run before the end.")
    return "\n".join(lines)


def _get_usage(estimate: RequestEstimate | None) -> TokenUsage:
    return TokenUsage(estimate.requests, estimate.input_tokens, estimate.output_tokens) if estimate else TokenUsage()
