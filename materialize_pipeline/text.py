"""Formatting for messages and logs. User-supplied text loses the control characters that a terminal would execute."""

from collections.abc import Collection, Mapping

MAX_LISTED_NAMES = 20


def strip_control_characters(text: str) -> str:
    return "".join(filter(str.isprintable, text))


def sanitize_line(text: str) -> str:
    """Collapse whitespace, including line breaks, and strip control characters."""
    return strip_control_characters(" ".join(text.split()))


def quote_value(value: object, max_length: int = 60) -> str:
    """Quote, escape and truncate `value` for an error message."""
    text = str(value)
    return repr(text if len(text) <= max_length else f"{text[:max_length]}…")


def format_names(names: Collection[str]) -> str:
    """Join the first `MAX_LISTED_NAMES` sorted names, and count the rest."""
    suffix = f" and {len(names) - MAX_LISTED_NAMES:,} more" if len(names) > MAX_LISTED_NAMES else ""
    return sanitize_line(", ".join(sorted(names)[:MAX_LISTED_NAMES])) + suffix


def format_count(amount: float, noun: str, plural: str | None = None) -> str:
    """Return `1 unit`, `0.25 days` or `1,200 units`."""
    number = f"{amount:,.{0 if amount >= 100 else 1 if amount >= 1 else 2}f}"
    number = number.rstrip("0").rstrip(".") if "." in number else number
    return f"{number} {noun if number == '1' else plural or f'{noun}s'}"


def format_mix(mix: Mapping[str, float]) -> str:
    """Return `70% quality.bugfix, 30% maintenance.refactor`."""
    return ", ".join(f"{share:.0%} {name}" for name, share in sorted(mix.items(), key=lambda entry: -entry[1]))
