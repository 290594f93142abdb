"""Detection of coding and review agents. Changing a pattern requires a new `NODE_VERSION`.

Unlike `bots.is_bot`, the result affects only effort: an agent's messages describe its own work, so they remain
evidence and create links.
"""

import re
from functools import lru_cache

from materialize_pipeline.identity.authors import parse_author
from materialize_pipeline.identity.bots import MAX_AUTHOR_LENGTH, is_bot, is_configured_person
from materialize_pipeline.settings import GraphSettings

_ADDRESS_PATTERN = re.compile(
    r"(?:no-?reply|claude(?:-code)?|codex|chatgpt)@(?:anthropic\.com|openai\.com)"
    r"|(?:cursor)?agent@(?:cursor\.(?:com|sh)|warp\.dev)|.*@aider\.chat|copilot@github\.com|openhands@all-hands\.dev"
    r"|amp@ampcode\.com|noreply@opencode\.ai|junie@jetbrains\.com|crush@charm\.land|roomote@roocode\.com"
    r"|qwen-coder@alibabacloud\.com|gemini-cli(?:-agent)?@google\.com"
)
_LOGIN_PATTERN = re.compile(
    r"(?:app/)?(?:claude|copilot(?:-swe-agent|-pull-request-reviewer)?|cursor(?:agent)?|devin-ai-integration"
    r"|google-labs-jules|gemini-(?:cli|code-assist)|codex|chatgpt-codex-connector|openhands-agent|amazon-q-developer"
    r"|kiro-agent|factory-droid|sweep-ai|jetbrains-junie|coderabbitai|greptile-apps|sourcery-ai)(?:\[bot])?"
)
_NAME_PATTERN = re.compile(
    r"claude (?:code|ai|(?:opus|sonnet|haiku|[a-z]+ \d|\d)\b.*)|(?:github )?copilot(?: .*)?|cursor agent|devin ai"
    r"|(?:openai )?codex(?: cli)?|chatgpt|gpt-\d.*|gemini (?:cli|code assist|\d.*)|aider(?: \(.*\))?|openhands"
    r"|replit (?:ai )?agent"
)
"""Excludes first names, such as Claude, Devin and Jules."""


def is_agent(author: str, settings: GraphSettings) -> bool:
    """An author in `settings.people` is never an agent."""
    return _has_agent_name(author) and not is_configured_person(author, settings)


def is_person(author: str, settings: GraphSettings) -> bool:
    """For an author that has no `is_bot` flag from a source, such as one in a trailer."""
    return bool(author) and not is_bot(author, None, settings) and not is_agent(author, settings)


@lru_cache(maxsize=10_000)
def _has_agent_name(author: str) -> bool:
    parsed = parse_author(author[:MAX_AUTHOR_LENGTH])
    return bool(
        _ADDRESS_PATTERN.fullmatch(parsed.address)
        or _LOGIN_PATTERN.fullmatch(parsed.login)
        or _NAME_PATTERN.fullmatch(parsed.name.lower())
    )
