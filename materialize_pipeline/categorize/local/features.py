"""Feature hashing of a title, its body and the unit's paths: unigrams, bigrams and categorical features."""

import re
from collections.abc import Sequence
from enum import IntEnum
from itertools import chain
from typing import Self
from zlib import crc32

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from materialize_pipeline.categorize.local.lexicon import GROUP_IDS_BY_STEM, VERB_STEMS
from materialize_pipeline.categorize.local.path_roles import PathRole, classify_paths
from materialize_pipeline.categorize.local.tokenizer import extract_stems, extract_surface_forms

_HASH_BITS = 20
FEATURE_COUNT = 1 << _HASH_BITS

_LEADING_TAGS = re.compile(
    r"(?:\W{0,3}(?!CVE)[A-Z][A-Z0-9]{1,15}[- ]\d{1,9}\b|\W{0,3}#\d{1,9}|\[[^\]]{1,30}\]|:\w{1,25}:){1,3}"
)
_COMPONENT_PREFIX = re.compile(r"\W{0,3}[\w./()-]{1,30}: ")
_UNINFLECTED_LOWERCASE_WORD = re.compile(r"(?![a-z]{1,30}(?:ed|ing|[^su]s) )[a-z]{1,30} ")
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_SYNONYM_STEMS = np.array(sorted(GROUP_IDS_BY_STEM), np.uint64)
_SYNONYM_GROUP_IDS = np.array([GROUP_IDS_BY_STEM[stem] for stem in sorted(GROUP_IDS_BY_STEM)])


class TitleStyle(IntEnum):
    """A word predicts different classes in each style, so each style has its own weights."""

    PREFIX_STRIPPED = 0
    """Reads like a Conventional Commits title without its prefix: `handle empty carts`."""
    STANDALONE = 1
    """Describes a change without relying on a prefix: `Fix empty carts`."""
    ISSUE = 2
    """Describes a symptom or a request instead of a change."""


class ParsedPaths(Struct, frozen=True, gc=False):
    stems: list[int]
    roles: frozenset[PathRole]
    roles_hash: int
    count: int

    @classmethod
    def from_line(cls, text: str) -> Self:
        """Parse the text of a `paths` evidence line."""
        paths = text.split(", ") if text else []
        roles = classify_paths(paths)
        roles_hash = crc32(" ".join(sorted(roles)).encode())
        return cls(list(dict.fromkeys(extract_stems(text))), roles, roles_hash, len(paths))


class Document(Struct, frozen=True, gc=False):
    """The tokenized title, body and paths of one item: one input of the model."""

    title_stems: list[int]
    title_forms: list[int]
    verb_stem: int
    """The title's first stem after any tags or component prefix, if it is in `VERB_STEMS`; otherwise 0."""
    body_stems: list[int]
    paths: ParsedPaths
    style: TitleStyle

    @classmethod
    def from_text(cls, title: str, body: str, paths: ParsedPaths, kind: str = "commit") -> Self:
        if kind == "issue":
            style = TitleStyle.ISSUE
        else:
            style = TitleStyle.PREFIX_STRIPPED if _UNINFLECTED_LOWERCASE_WORD.match(title) else TitleStyle.STANDALONE
        if tags := _LEADING_TAGS.match(title):
            title = title[tags.end() :].lstrip(" :.-")
        title_stems = leading_stems = extract_stems(title)
        if title_stems and title_stems[0] not in VERB_STEMS and (prefix := _COMPONENT_PREFIX.match(title)):
            leading_stems = extract_stems(title[prefix.end() :])
        verb_stem = leading_stems[0] if leading_stems and leading_stems[0] in VERB_STEMS else 0
        body_stems = extract_stems(body) if body else []
        return cls(title_stems, extract_surface_forms(title), verb_stem, body_stems, paths, style)


class FeatureMatrix(Struct, frozen=True, gc=False):
    """A sparse matrix in CSR format, with one row per document. No row is empty."""

    row_offsets: NDArray[np.int64]
    """Row `i` occupies `row_offsets[i]:row_offsets[i + 1]` of `columns` and `values`."""
    columns: NDArray[np.int32]
    values: NDArray[np.float32]

    def select_rows(self, rows: NDArray[np.int64]) -> FeatureMatrix:
        row_lengths = self.row_offsets[rows + 1] - self.row_offsets[rows]
        row_offsets = np.concatenate([[0], row_lengths.cumsum()])
        indexes = np.arange(row_offsets[-1]) + np.repeat(self.row_offsets[rows] - row_offsets[:-1], row_lengths)
        return FeatureMatrix(row_offsets, self.columns[indexes], self.values[indexes])


class _Namespace(Struct, frozen=True):
    """The features of one type, as parallel arrays of row indexes and keys, sorted by row."""

    rows: NDArray[np.int64]
    keys: NDArray[np.uint64]

    @classmethod
    def from_rows(cls, keys_by_row: Sequence[Sequence[int]]) -> Self:
        rows = np.repeat(np.arange(len(keys_by_row)), list(map(len, keys_by_row)))
        return cls(rows, np.fromiter(chain.from_iterable(keys_by_row), np.int64, len(rows)).view(np.uint64))

    def build_bigrams(self) -> _Namespace:
        is_same_row = self.rows[1:] == self.rows[:-1]
        return _Namespace(self.rows[1:][is_same_row], (self.keys[:-1] * _HASH_MULTIPLIER + self.keys[1:])[is_same_row])

    def find_synonym_groups(self) -> _Namespace:
        """Return the distinct synonym group ids of each row's stems."""
        indexes = _SYNONYM_STEMS.searchsorted(self.keys) % len(_SYNONYM_STEMS)
        has_group = _SYNONYM_STEMS[indexes] == self.keys
        rows, group_ids = np.divmod(np.unique(self.rows[has_group] * 256 + _SYNONYM_GROUP_IDS[indexes[has_group]]), 256)
        return _Namespace(rows, group_ids.astype(np.uint64))

    def build_crosses(self, key_by_row: NDArray[np.uint64]) -> _Namespace:
        """Return the feature cross of each key with the element of `key_by_row` for its row."""
        return _Namespace(self.rows, self.keys * _HASH_MULTIPLIER + key_by_row[self.rows])

    def compute_normalized_values(self) -> NDArray[np.float64]:
        """Return values whose L2 norm is below 1 in each row, so a long text does not outweigh a short one."""
        return (1 / np.sqrt(np.bincount(self.rows) + 1))[self.rows]


def extract_features(documents: Sequence[Document]) -> FeatureMatrix:
    """Hash `documents` into a matrix. A namespace's index is hashed too, so reordering them invalidates the weights."""
    titles = _Namespace.from_rows([document.title_stems for document in documents])
    bodies = _Namespace.from_rows([document.body_stems for document in documents])
    paths = _Namespace.from_rows([document.paths.stems for document in documents])
    forms = _Namespace.from_rows([document.title_forms for document in documents])
    verb_groups = np.array([GROUP_IDS_BY_STEM.get(document.verb_stem, 0) for document in documents], np.uint64)
    categorical_namespaces = _build_categorical_namespaces(documents, titles, bodies, verb_groups)
    scaled_namespaces = [
        (titles, 0.9),
        (titles.build_bigrams(), 0.9),
        (titles.build_crosses(verb_groups), 0.6),
        (forms, 0.7),
        (forms.build_bigrams(), 0.7),
        (bodies, 0.45),
        (bodies.build_bigrams(), 0.6),
        (paths, 0.6),
    ]
    namespaces = [*categorical_namespaces, *(namespace for namespace, _ in scaled_namespaces)]
    categorical_values = np.full(sum(len(namespace.rows) for namespace in categorical_namespaces), 0.4)
    text_values = (namespace.compute_normalized_values() * scale for namespace, scale in scaled_namespaces)
    values = np.concatenate([categorical_values, *text_values], dtype=np.float32)
    rows = np.concatenate([namespace.rows for namespace in namespaces])
    keys = np.concatenate([namespace.keys + np.uint64(index << 56) for index, namespace in enumerate(namespaces)])
    columns = (keys ^ keys >> np.uint64(29)) * _HASH_MULTIPLIER >> np.uint64(64 - _HASH_BITS)
    order = rows.argsort(kind="stable")
    row_offsets = np.concatenate([[0], np.bincount(rows).cumsum()])
    return FeatureMatrix(row_offsets, columns.astype(np.int32)[order], values[order])


def _build_categorical_namespaces(
    documents: Sequence[Document], titles: _Namespace, bodies: _Namespace, verb_groups: NDArray[np.uint64]
) -> list[_Namespace]:
    """Return the document-level features and their crosses."""
    attributes = [(document.verb_stem, document.paths.roles_hash, document.paths.count) for document in documents]
    verbs, role_hashes, path_counts = np.array(attributes, np.uint64).T
    rows = np.arange(len(documents))
    roles = _Namespace(rows, role_hashes)
    length_buckets = _Namespace.from_rows(
        [(min(len(document.title_stems), 12) << 8 | len(document.body_stems).bit_length(),) for document in documents]
    )
    bigrams, synonym_groups = titles.build_bigrams(), titles.find_synonym_groups()
    is_first_bigram = np.diff(bigrams.rows, prepend=-1) > 0
    multiword_rows = bigrams.rows[is_first_bigram]
    first_stems = titles.keys[titles.rows.searchsorted(multiword_rows)]
    last_stems = titles.keys[titles.rows.searchsorted(multiword_rows, side="right") - 1]
    return [
        _Namespace(rows, verbs),
        roles,
        *(roles.build_crosses(keys) for keys in (verbs, path_counts, verb_groups)),
        length_buckets,
        _Namespace(multiword_rows, first_stems),
        _Namespace(multiword_rows, last_stems),
        _Namespace(multiword_rows, bigrams.keys[is_first_bigram]),
        synonym_groups,
        *(synonym_groups.build_crosses(keys) for keys in (verb_groups, role_hashes)),
        bodies.find_synonym_groups(),
    ]
