"""The sensor's state between ticks: backoff for repeated launches, and a cached reason for being idle."""

import time
from typing import Self

import msgspec
from msgspec import Struct

from materialize_pipeline.postgres.checkpoints import MAX_BACKOFF_SECONDS

INITIAL_LAUNCH_BACKOFF_SECONDS = 20
MIN_IDLE_SECONDS = 10
MAX_IDLE_SECONDS = 600


class Launch(Struct, frozen=True):
    """A job's latest launch."""

    inputs: str = msgspec.field(default="", name="reason")
    timestamp: float = msgspec.field(default=0, name="at")
    attempt_count: int = msgspec.field(default=0, name="count")
    """Consecutive launches with the same inputs."""


class Skip(Struct, frozen=True):
    """Why a tick launches nothing."""

    reason: str = ""
    expires: bool = msgspec.field(default=False, name="ends_by_itself")


class IdlePeriod(Struct, frozen=True):
    """A skip that later ticks repeat without planning, while `activity_digest` is unchanged."""

    skip: Skip = msgspec.field(default=Skip(), name="wait")
    activity_digest: str = msgspec.field(default="", name="activity")
    since: float = 0
    until: float = 0


class Cursor(Struct):
    launches: dict[str, Launch] = {}
    idle_period: IdlePeriod = msgspec.field(default=IdlePeriod(), name="rest")
    model_version: str = ""
    """The configured model version when the views last showed its answers."""
    cancellations_until: float = 0
    """The update time, in epoch seconds, of the latest cancelled run whose work has been held."""

    @classmethod
    def decode(cls, text: str | None) -> Self:
        """Treat an invalid cursor as empty: the UI lets anyone edit it, and losing it costs nothing."""
        try:
            return msgspec.json.decode(text or "", type=cls)
        except msgspec.DecodeError:
            return cls()

    def encode(self) -> str:
        return msgspec.json.encode(self).decode()

    def has_launched(self, job_name: str, inputs: str) -> bool:
        return self.launches.get(job_name, Launch()).inputs == inputs

    def try_launch(self, job_name: str, inputs: str) -> bool:
        """Record a launch, unless one with the same `inputs` is still in exponential backoff."""
        previous = self.launches[job_name] if self.has_launched(job_name, inputs) else Launch()
        backoff = min(INITIAL_LAUNCH_BACKOFF_SECONDS * 2 ** (previous.attempt_count - 1), MAX_BACKOFF_SECONDS)
        if time.time() < previous.timestamp + backoff:
            return False
        self.launches[job_name] = Launch(inputs, time.time(), previous.attempt_count + 1)
        self.idle_period = IdlePeriod()
        return True

    def is_idle(self, activity_digest: str) -> bool:
        return self.idle_period.activity_digest == activity_digest and time.time() < self.idle_period.until

    def begin_idle_period(self, skip: Skip, activity_digest: str) -> None:
        """A skip that expires is rechecked after a quarter of the time that it has lasted."""
        now = time.time()
        since = self.idle_period.since if self.idle_period.activity_digest == activity_digest else now
        seconds = max(MIN_IDLE_SECONDS, (now - since) / 4) if skip.expires else MAX_IDLE_SECONDS
        self.idle_period = IdlePeriod(skip, activity_digest, since, now + min(seconds, MAX_IDLE_SECONDS))
