"""Tokenizes text. A stem is the CRC-32 of a lowercase word without its suffix, so `Fixes` and `fixed` share one."""

import re
import string
import unicodedata
from collections.abc import Callable
from itertools import chain
from zlib import crc32

_SEPARATORS = (string.punctuation.replace("#", "").replace("'", "")).encode()
_SEPARATORS_TO_SPACES = bytes.maketrans(_SEPARATORS, b" " * len(_SEPARATORS))
_SUBWORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|#?[0-9]+")
_LETTERS = re.compile(r"[^\W\d_]+")
_CODE_IDENTIFIER = re.compile(rb"[a-z][A-Z]|\w[_./#:]\w|`|\(\)")
_SUFFIX = re.compile(r"(?<=...)(?:(?<=([b-df-hj-np-rt]))\1)?(?:ing|ed)$|(?<=...)(?:ings|es|e|(?<![su])s)$")

_TRANSLATIONS = {
    "fix": "corrige corrigir corrigido corrigindo corregir corregido corrección correccion correção correcao corriger "
    "correctif arreglar arreglo behoben behebe beheben fehler bugfix bugfixes "
    "исправ фикс ошибк 修复 修正 修復 解决 不具合 버그",
    "add": "adiciona adicionar adicionado adicionando agrega agregar agregado añade añadir añadido ajout ajoute "
    "ajouter hinzugefügt hinzufügen implementa implementar implementiert "
    "добав реализ 新增 添加 增加 实现 支持 追加 実装 추가 구현",
    "refactor": "refatora refatorar refatoração refactoriza refactorizar refactorisation refactorer refacto "
    "aufgeräumt рефактор 重构 整理 リファクタ 리팩토링",
    "remove": "remover removido elimina eliminar supprime supprimer entfernt entfernen удал 删除 移除 削除 삭제",
    "test": "prueba pruebas тест 测试 測試 テスト 테스트",
    "documentation": "documentação documentación dokumentation документац 文档 注释 ドキュメント 문서",
}
"""Common commit vocabulary in other languages, by English translation. The model is trained on English only."""
_ENGLISH_BY_WORD = {word: english for english, words in _TRANSLATIONS.items() for word in words.split()}
_NON_ASCII_KEYWORD = re.compile("|".join(word for word in _ENGLISH_BY_WORD if not word.isascii()))

_MAX_CACHED_WORDS = 200_000


class _WordCache[T](dict[bytes, T]):
    """Memoizes `compute_value`. Every word of every unit is looked up, and this is faster than `lru_cache`."""

    def __init__(self, compute_value: Callable[[bytes], T]) -> None:
        self._compute_value = compute_value

    def __missing__(self, word: bytes) -> T:
        if len(self) > _MAX_CACHED_WORDS:
            self.clear()
        value = self[word] = self._compute_value(word)
        return value


def extract_stems(text: str) -> list[int]:
    words = text.encode(errors="replace").translate(_SEPARATORS_TO_SPACES).split()
    return list(chain.from_iterable(map(_stem_cache.__getitem__, words)))


def extract_surface_forms(text: str) -> list[int]:
    """Hash each word with its suffix and punctuation. All code identifiers hash to 0."""
    return list(map(_surface_form_cache.__getitem__, text.encode(errors="replace").split()))


def build_stem_set(text: str) -> frozenset[int]:
    return frozenset(extract_stems(text))


def _stem_word(encoded_word: bytes) -> tuple[int, ...]:
    """Return one stem per subword: `parseHTTPHeader` has three."""
    word = unicodedata.normalize("NFC", encoded_word.decode()).replace("'", "").replace("’", "")
    word = _ENGLISH_BY_WORD.get(word.lower(), word)
    subwords = _SUBWORD.findall(word)
    if not word.isascii():
        translations = [_ENGLISH_BY_WORD[keyword] for keyword in _NON_ASCII_KEYWORD.findall(word.lower())]
        subwords = translations or _LETTERS.findall(word)
    return tuple(crc32(_stem_subword(subword.lower()).encode()) for subword in subwords)


def _stem_subword(subword: str) -> str:
    """Strip the suffix. Every number becomes `0`, and every issue reference `#`."""
    if subword[-1] in string.digits:
        return "#" if subword[0] == "#" else "0"
    return "add" if subword in ("added", "adding") else _SUFFIX.sub("", re.sub(r"ie[sd]$", "y", subword))


_stem_cache = _WordCache(_stem_word)
_surface_form_cache = _WordCache(lambda word: 0 if _CODE_IDENTIFIER.search(word) else crc32(word.lower()))
