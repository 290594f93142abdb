"""The progress callbacks of a run."""

from collections.abc import Collection, Iterable


class Progress:
    """No-op progress reporter. The CLI overrides it."""

    def start_stage(self, name: str, keys: Collection[str] = ()) -> None:
        """Report a new stage, and the partition keys that it processes."""

    def advance(self, keys: Iterable[str]) -> None:
        """Report finished partitions."""

    def show_message(self, message: str) -> None:
        """Report a message for the user."""
