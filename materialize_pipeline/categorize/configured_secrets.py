"""Finds secrets in configuration and commands: variables, markup, escaped JSON and command-line options.

Every pattern has a bounded length, and names the secret `value`.
"""

import re
from collections.abc import Iterator

_QUOTED = r"""\\+"[^"\n]{1,1000}+"|&quot;[^\n]{1,300}?&quot;|"(?:[^"\\\n]|\\.){1,1000}+"|'[^'\n]{1,1000}+'"""
_VALUE = rf"(?P<value>(?P<quoted>{_QUOTED})|[^\s=:<]\S{{0,5000}}+)"
_QUOTE = r"""(?:\\{0,4}["']|&quot;)"""
_NAME = r"(?P<name>[a-z][\w.:-]{0,80}+)"

_VARIABLE = re.compile(
    r"(?<![\w.-])(?P<name>[\w.-]{2,80}+)" + rf"{_QUOTE}?\]? {{0,8}}(?P<separator>=>|:=|[:=]) {{0,8}}(?={_VALUE})"
)
_ELEMENT = re.compile(
    rf"(?:<|&lt;){_NAME}(?: [^<>]{{0,200}}+)?(?:>|&gt;)\s{{0,20}}+"
    r"(?=(?P<value>(?:(?!<(?P=name)>).){1,2000}?)\s{0,20}(?:<|&lt;)/(?P=name)(?:>|&gt;))",
    re.IGNORECASE | re.DOTALL,
)
_NAME_VALUE_PAIRS = (
    re.compile(
        rf"\b(?:name|key|type){_QUOTE}? ?[:=] ?{_QUOTE}?{_NAME}{_QUOTE}?"
        rf"(?:>(?=[^<>]{{1,200}}+</)|[\s,]{{1,40}}+{_QUOTE}?value{_QUOTE}? ?[:=] ?)"
        rf"(?P<value>(?<=>)[^<>]++|{_QUOTED}|\S{{1,5000}}+)",
        re.IGNORECASE,
    ),
    re.compile(rf"<(?:name|key)>{_NAME}</\w{{3,4}}>\s{{0,40}}<(?:value|string)>(?P<value>[^<]{{1,2000}}+)<", re.I),
)
_OPTION = re.compile(rf"(?<!\S)--?{_NAME} {{1,8}}(?![-\[]){_VALUE}", re.IGNORECASE)
_ARGUMENTS = r"(?: [^\s;|&]{1,200}+){0,12}?"
_COMMAND = re.compile(
    rf"\b(?:(?:mysql\w{{0,8}}|mariadb[\w-]{{0,8}}|7za?|unrar|rar){_ARGUMENTS} -p"
    rf"|(?:sshpass|mongo\w{{0,8}}|(?:docker|podman|helm registry|az|oc|cf) login){_ARGUMENTS} -p ?"
    rf"|(?:sqlcmd|bcp|isql|zip|unzip|ipmitool|mosquitto_[ps]ub){_ARGUMENTS} -P ?"
    rf"|redis-cli{_ARGUMENTS} -a |ldap[a-z]{{3,6}}{_ARGUMENTS} -w ?"
    rf"|smbclient{_ARGUMENTS} -U ?[^\s%]{{1,100}}+%|curl{_ARGUMENTS} -u[^\s:]{{1,100}}+:"
    rf"|openssl{_ARGUMENTS} pass:|sqlplus \w{{1,100}}+/"
    rf"|htpasswd -[a-zA-Z]{{0,4}}b[a-zA-Z]{{0,4}} \S{{1,200}}+ \S{{1,200}}+ )(?!-){_VALUE}"
)
_SQL_PASSWORD = re.compile(
    rf"(?:identified (?:with \w{{1,40}} )?by|(?:with|login|encrypted) password) (?P<value>{_QUOTED})", re.IGNORECASE
)

_SECRET_STEM = re.compile("key|pass|pw|secret|token|credential|salt|pepper|dsn|cv[vc]")
_NAME_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_SECRET_WORD = re.compile(
    r"\w*(?:password|passwd|passphrase|secret|token|credential)s?|(?:store|key|db)?pass|pwd?|salt|pepper|dsn|cvv|cvc"
    r"|(?:api|access|secret|private)key"
)
_VARIANT_WORDS = frozenset(
    {"prod", "production", "live", "test", "dev", "staging", "old", "new", "v", "b", "base", "hex", "value", "hash"}
)
"""Words that can follow the kind of secret in a name: `STRIPE_KEY_LIVE`."""
_PUBLIC_KEY_WORDS = frozenset({
    "primary", "foreign", "unique", "sort", "partition", "cache", "row", "index", "hash", "range", "shard", "routing",
    "group", "map", "object", "config", "issue", "project", "parent", "translation", "lookup", "public", "hot", "meta",
    "ctrl", "shift", "alt", "is", "has", "by", "idempotency", "message", "label", "property", "storage",
})  # fmt: skip
"""Words before `key` that make it an ordinary identifier."""
_ORDINARY_VALUE = re.compile(
    r"\W*+(?:true|false|none|null|nil|yes|no|on|off|undefined|string|value|\d\d?|(?<=#)\d++"
    r"|__\w{1,40}__|your[_-][\w-]++|[\w./-]{1,200}\.(?:key|pem)"  # Placeholders and file names.
    r"|options?|flags?|arguments?|param(?:eter)?s?"
    r"|support|and|or|to|is|in|for|when|with|from|the|as|of|if)?\W*+|[\"']?\$[{(]?[\w. {]++[})]*+\W*+",
    re.IGNORECASE,
)


def iter_configured_secrets(text: str) -> Iterator[tuple[int, int]]:
    """Yield the start and end offset of each secret. The spans are unordered, and may overlap."""
    for match in _iter_matches(text):
        if not _ORDINARY_VALUE.fullmatch(match["value"]):
            yield match.span("value")


def _iter_matches(text: str) -> Iterator[re.Match[str]]:
    lowercase = text.lower()
    if ("=" in text or ":" in text) and _SECRET_STEM.search(lowercase):
        yield from filter(_is_secret_variable, _VARIABLE.finditer(text))
    if "</" in text or "&lt;/" in text:
        yield from filter(_has_secret_name, _ELEMENT.finditer(text))
    if "</" in text or ("value" in lowercase and ("=" in text or ":" in text)):
        for pattern in _NAME_VALUE_PAIRS:
            yield from filter(_has_secret_name, pattern.finditer(text))
    if " -" in text or "sqlplus" in text:
        yield from _COMMAND.finditer(text)
        yield from filter(_has_secret_name, _OPTION.finditer(text))
    if ("'" in text or '"' in text) and ("password" in lowercase or "identified" in lowercase):
        yield from _SQL_PASSWORD.finditer(text)


def _has_secret_name(match: re.Match[str]) -> bool:
    words = [word.lower() for word in _NAME_WORD.findall(match["name"])]
    while words and words[-1] in _VARIANT_WORDS:
        words.pop()
    if not words or words[0] in ("no", "ask", "skip", "use"):
        return False
    if words[-1] in ("key", "keys"):
        return len(words) > 1 and words[-2] not in _PUBLIC_KEY_WORDS
    return bool(_SECRET_WORD.fullmatch(words[-1]))


def _is_secret_variable(match: re.Match[str]) -> bool:
    """The less a name looks like an environment variable, the more its value must look like a secret."""
    if not _has_secret_name(match):
        return False
    value, is_uppercase = match["value"], match["name"].isupper()
    if match["quoted"] or (is_uppercase and match["separator"] == "="):
        return True
    if "(" in value or "://" in value or len(value) < 6:
        return False
    return is_uppercase or match[0].endswith("=") or any(map(str.isdigit, value))
