"""Redacts credentials, email addresses and personal numbers, in the LLM's evidence and in the report.

Every pattern runs in linear time. Most text matches none, so a cheap substring test guards each one where possible.
A change to the result requires a new `EVIDENCE_VERSION`.
"""

import re
import string
from collections.abc import Iterable

from materialize_pipeline.categorize.configured_secrets import iter_configured_secrets
from materialize_pipeline.categorize.personal_numbers import MIN_DIGIT_COUNT, find_personal_numbers

REDACTED = "[removed]"

_QUOTES = "\"'`"
_DIGITS = string.digits.encode()
_WORD_MASK = bytes(ord(" " if chr(code) in string.whitespace else "x") for code in range(256))
_SHORTEST_TOKEN_MASK = b"x" * 19
_KNOWN_TOKEN = re.compile(
    r"(?<![A-Za-z0-9])(?:"
    r"(?:gh[pousr]|github_pat|[srp]k_(?:live|test)|whsec|gsk|dop_v1|shp(?:at|ss)|lin_api)_[\w-]{16,}+"
    r"|(?:npm|hf)_[A-Za-z0-9]{30,}+"
    r"|(?:sk|glpat|glrt|xox[a-z]|xapp|pypi)-[\w-]{16,}+"
    r"|(?:AKIA|ASIA)[0-9A-Z]{16}"
    r"|(?:AIza|ATATT|ya29\.|SG\.|eyJ)[\w.=-]{16,}+"
    r")",
    re.ASCII,
)
_LONG_WORD = re.compile(r"(?<![\w+/-])[\w+/-]{20,}+={0,2}", re.ASCII)
_CHARACTER_RUN = re.compile(r"[A-Z]?[a-z]+|[A-Z]+|[0-9]+")
_HEX = re.compile(r"[0-9a-fA-F]{32}|[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-")
_PRIVATE_KEY = re.compile(r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY.*?(?:-----END [A-Z ]{0,50}-----|\Z)", re.DOTALL)
_URL_CREDENTIALS = re.compile(r"(?<=://)(?:[^\s/:@]{0,200}+:\S{1,300}|[^\s/@]{1,300}+)(?=@)")
_WEBHOOK = re.compile(r"(hooks\.slack\.com/|/webhooks?(?:b2)?/(?=\w{0,40}\d))[\w/@-]{20,}+")
_EMAIL_ADDRESS = re.compile(r"(?<![\w.%+'\[\]-])(?:[\w.+'\[\]-]|%(?!40))++(?:@|%40)[\w-]++(?:\.[\w-]++)*+")
_FILE_OR_VERSION = re.compile(
    r"@(?:v?\d+\.[\dx][\d.x]*+(?:-[a-z]++[\d.]*+)?(?:patch|tgz|js)?|\dx\.(?:png|jpe?g|webp))\Z"
)
_ASSIGNMENT = re.compile(
    r"(?P<name>pass(?:word|wd|phrase)?|pwd|secret|token|credentials?|auth|cookie|key(?:_base)?|sig)"
    r"(?P<separator>[\"'`*]{0,2} {0,8}(?:=>|:=|[:=]|(?<= )(?:is|was|to):? |(?<= ))[\s*]{0,8})"
    r"(?P<value>\"[^\"\n]{1,200}\"|'[^'\n]{1,200}'|`[^`\n]{1,200}`|\S{1,200})"
)
_SECRET_KEY_QUALIFIER = re.compile(
    r"(?:[?&]|(?:api|access|account|app|encryption|license|master|private|secret|signing).?)\Z"
)
_REST_OF_WORD = re.compile(r"\S*")
_AUTHORIZATION = re.compile(
    r"(authorization[\"']?[:=] *+[\"']?(?:(?:basic|bearer|token|digest) ++)?"
    r"|bearer ++(?=[a-z]{0,40}[\d._-]\w))[^\s\"']{6,}+",
    re.IGNORECASE,
)
_COMMAND_PASSWORD = re.compile(r"((?:\s-u|--user)[ =][\"']?[^\s:]{1,100}+:|mysql\w{0,8} [^\n]{0,80}?(?<= )-p)\S++")
_QUOTED_COMMAND_PASSWORD = re.compile(
    r"(mysql\w{0,8} [^\n]{0,80}?(?<= )-p)(['\"])(?=[^\s'\"]{0,200}+ )[^'\"\n]{1,200}+\2"
)


def redact_secrets(text: str) -> str:
    """Replace each credential, email address and personal number in `text` with `REDACTED`."""
    text = redact_private_keys(text)
    if "://" in text:
        text = _WEBHOOK.sub(rf"\1{REDACTED}", _URL_CREDENTIALS.sub(REDACTED, text))
    if "@" in text or "%40" in text:
        text = _EMAIL_ADDRESS.sub(_redact_email_address, text)
    ascii_bytes = text.encode("ascii", "replace")
    if _SHORTEST_TOKEN_MASK in ascii_bytes.translate(_WORD_MASK):
        text = _LONG_WORD.sub(_redact_random_string, _KNOWN_TOKEN.sub(REDACTED, text))
    if " -" in text:
        text = _COMMAND_PASSWORD.sub(rf"\1{REDACTED}", _QUOTED_COMMAND_PASSWORD.sub(rf"\1{REDACTED}", text))
    text = _redact_assigned_values(text)
    if "=" in text or ":" in text or "/" in text or " -" in text or "'" in text or '"' in text:
        spans = iter_configured_secrets(text)
        text = _redact_spans(text, [(start, end) for start, end in spans if REDACTED not in text[start:end]])
    if len(ascii_bytes) - len(ascii_bytes.translate(None, _DIGITS)) >= MIN_DIGIT_COUNT:
        text = _redact_spans(text, find_personal_numbers(text))
    return text


def redact_private_keys(text: str) -> str:
    """Replace each PEM private key in `text`, including an unterminated one, with `REDACTED`."""
    return _PRIVATE_KEY.sub(REDACTED, text) if "PRIVATE KEY" in text else text


def _redact_spans(text: str, spans: Iterable[tuple[int, int]]) -> str:
    """Replace overlapping `spans` as one."""
    parts, copied_offset = [], 0
    for start, end in sorted(spans):
        if start >= copied_offset:
            parts.append(text[copied_offset:start] + REDACTED)
        copied_offset = max(copied_offset, end)
    return "".join(parts) + text[copied_offset:]


def _redact_email_address(match: re.Match[str]) -> str:
    """Leave `vite@5.1.0`, `checkout@main` and `logo@2x.png` unchanged: they are not addresses."""
    text = match[0]
    is_address = "." in re.split("@|%40", text)[-1] and not _FILE_OR_VERSION.search(text)
    return REDACTED if is_address and not text.startswith(REDACTED) else text


def _redact_random_string(match: re.Match[str]) -> str:
    """Redact hex, base64, and strings that switch character class more often than identifiers and paths do."""
    word = match[0]
    if _HEX.search(word):
        return "/".join(REDACTED if _HEX.search(part) else part for part in word.split("/"))
    if len(word) >= 32 and "_" not in word and "-" not in word and 0.35 < sum(map(str.isupper, word)) / len(word) < 0.8:
        return REDACTED  # Base64 has far more uppercase letters than camel case.
    runs = _CHARACTER_RUN.findall(word)
    if len(runs) < 8 + 2 * sum(map(word.count, "/_-")):
        return word
    short_run_share = sum(len(run) for run in runs if len(run) <= 3) / len(word)
    digit_run_count = sum(map(str.isdigit, runs))
    return REDACTED if short_run_share > 0.5 or (digit_run_count >= 3 and short_run_share >= 0.3) else word


def _redact_assigned_values(text: str) -> str:
    """Redact the value after a name such as `password`, and the value of an Authorization header."""
    lowercase = text.encode("ascii", "replace").lower().decode()  # Unlike `str.lower`, this preserves offsets.
    parts, copied_offset, search_offset = [], 0, 0
    while match := _ASSIGNMENT.search(lowercase, search_offset):
        search_offset = match.end("name")
        if _is_secret_assignment(match):
            parts.append(text[copied_offset : match.start("value")] + REDACTED)
            remainder = _REST_OF_WORD.match(lowercase, match.end()) if match["value"][0] not in _QUOTES else None
            copied_offset = search_offset = (remainder or match).end()
    text = "".join(parts) + text[copied_offset:]
    if "authorization" in lowercase or "bearer" in lowercase:
        return _AUTHORIZATION.sub(rf"\1{REDACTED}", text)
    return text


def _is_secret_assignment(match: re.Match[str]) -> bool:
    name, separator, value = match["name"], match["separator"], match["value"].rstrip(".,;:)")
    prefix = match.string[max(0, match.start() - 12) : match.start()]
    if not value or (name in ("key", "sig") and not _SECRET_KEY_QUALIFIER.search(prefix)):
        return False
    is_password, is_quoted = name.startswith(("passw", "passp", "pwd")), value[0] in _QUOTES
    if "=" in separator or prefix.endswith("--"):
        return True
    if ":" in separator and (is_password or is_quoted or prefix.endswith("_")):
        return True
    # The match may be prose ("the token is expired", "auth: fix login"), so the value must be quoted or have a digit.
    if is_password and is_quoted and separator.strip():
        return True
    has_digit = any(map(str.isdigit, value))
    return has_digit and "://" not in value and len(value) >= (6 if is_password or ":" in separator else 12)
