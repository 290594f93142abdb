"""Finds card numbers, IBANs, social security numbers and phone numbers. Every pattern has a bounded length."""

import re
from collections.abc import Callable, Iterator

MIN_DIGIT_COUNT = 7
"""Text with fewer digits contains none of these numbers."""

_START = r"(?<![\w/@+-])(?<!\w\.)"
_END = r"(?![\w@]|[.-]\d)"
"""`_START` and `_END` reject a part of an id, a path, a version or a decimal."""

_CARD = re.compile(
    _START + r"(?=[3-6]|2[2-7])(?:\d{13,16}|\d{4}([ .-])(?:\d{6}\1\d{4,5}|\d{4}\1\d{4}\1\d{1,4}(?:\1\d{3})?))" + _END,
    re.ASCII,
)
_IBAN = re.compile(r"(?<![^\W_])[A-Za-z]{2}\d\d(?:[ -]?[A-Za-z\d]){11,30}", re.ASCII)
_COUNTRIES_BY_IBAN_LENGTH = {
    15: "NO",
    16: "BE",
    18: "DK FI FK FO GL NL SD",
    19: "MK SI",
    20: "AT BA EE KZ LT LU MN XK",
    21: "CH HR LI LV",
    22: "BG BH CR DE GB GE IE ME RS VA",
    23: "AE GI IL IQ OM SO TL",
    24: "AD CZ ES MD PK RO SA SE SK TN VG",
    25: "LY PT ST",
    26: "IS TR",
    27: "BI DJ FR GR IT MC MR SM",
    28: "AL AZ BY CY DO GT HN HU LB NI PL SV",
    29: "BR EG PS QA UA",
    30: "JO KW MU YE",
    31: "MT SC",
    32: "LC",
    33: "RU",
}
_IBAN_LENGTHS = {code: length for length, codes in _COUNTRIES_BY_IBAN_LENGTH.items() for code in codes.split()}
_FORMATTED_NUMBER = re.compile(
    _START + r"(?<!#)(?=[\d(+])(?:"
    r"(?!000)\d{3}-(?!00)\d\d-(?!0000)\d{4}"  # US social security number.
    r"|\+[1-9](?:\d{9,14}|(?=\d{0,2}[ .(-])(?:(?:[ .-]| ?\(|\)[ .-]?)?\d){8,14})"  # International phone number.
    r"|(?:1[ .-])?(?:\([2-9]\d\d\) ?\d{3}[ .-]?|[2-9]\d\d(?:-\d{3}-|\.\d{3}\.))\d{4}"  # North America.
    r"|(?:0[1-9]\d{0,3}[ -]|\(0[1-9]\d{0,3}\) ?)\d{3,4}[ -]\d{3,4}"  # National numbers with a trunk prefix.
    r"|0[1-9]\d{1,3}[ /]\d{6,8}|0[1-9]([ .])\d\d(?:\1\d\d){3}"
    r")" + _END,
    re.ASCII,
)
_LABELLED_NUMBER = re.compile(
    r"(?<![a-z])(?:(?P<label>ssn|social security|(?:tele)?phone|tel|fax)|mobile|cell|call|whatsapp)"
    r"(?:[ _]?(?:number|no|me|us|at|on|is)\b){0,2}[\s\"'.:=#>]{1,5}"
    r"(?!\d{4}-\d\d-\d\d\b|\d\d?-\d\d?-\d{4}\b)(?P<number>[+(]?\d(?:(?:[ -]| ?\(|\) ?)?\d){6,14})" + _END,
    re.ASCII | re.IGNORECASE,
)


def find_personal_numbers(text: str) -> list[tuple[int, int]]:
    """Return the start and end offset of each number. The spans are unordered, and may overlap."""
    return [
        *_iter_valid_spans(_CARD, text, _measure_card),
        *_iter_valid_spans(_IBAN, text, _measure_iban),
        *(match.span() for match in _FORMATTED_NUMBER.finditer(text)),
        *(
            match.span("number")
            for match in _LABELLED_NUMBER.finditer(text)
            if match["label"] or sum(map(str.isdigit, match["number"])) >= 10
        ),
    ]


def _iter_valid_spans(
    pattern: re.Pattern[str], text: str, measure: Callable[[re.Match[str]], int]
) -> Iterator[tuple[int, int]]:
    """`measure` returns the length of the valid number at the start of a match, or 0. One can start inside a match."""
    offset = 0
    while match := pattern.search(text, offset):
        if length := measure(match):
            yield match.start(), match.start() + length
        offset = match.start() + (length or 1)


def _measure_card(match: re.Match[str]) -> int:
    """A final group of three digits is either part of the number or a security code. Both are redacted."""
    digits = [int(character) for character in match[0] if character.isdigit()]
    return len(match[0]) if _passes_luhn_check(digits) or _passes_luhn_check(digits[:16]) else 0


def _passes_luhn_check(digits: list[int]) -> bool:
    return (sum(digits[::-2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[-2::-2])) % 10 == 0


def _measure_iban(match: re.Match[str]) -> int:
    if not (length := _IBAN_LENGTHS.get(match[0][:2].upper())):
        return 0
    indexes = [index for index, character in enumerate(match[0]) if character.isalnum()][:length]
    end = match.start() + indexes[-1] + 1
    if len(indexes) < length or match.string[end : end + 1].isalnum():
        return 0
    number = "".join(str(int(match[0][index], 36)) for index in indexes[4:] + indexes[:4])
    return indexes[-1] + 1 if int(number) % 97 == 1 else 0
