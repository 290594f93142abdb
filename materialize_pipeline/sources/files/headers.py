"""Maps the column headers of a Jira CSV export, in Jira's main languages, to item fields."""

import re
from collections.abc import Mapping, Sequence

from materialize_pipeline.errors import InputError
from materialize_pipeline.sources.jira.workflow import normalize_name
from materialize_pipeline.text import quote_value

type ColumnIndexes = dict[str, list[int]]
"""The column indexes of each field. Jira repeats a column for each value of a list."""

HEADERS_BY_FIELD = {
    "key": "Issue key, Key, Work item key, Vorgangsschlüssel, Schlüssel, Clé de ticket, Clé du ticket, Clé de demande,"
    "Clé, Clave de incidencia, Clave de la incidencia, Clave, Chave da item, Chave do item, Chave do problema, Chave,"
    "Chiave ticket, Chiave del ticket, Chiave, Issuesleutel, Issuecode, Klucz zgłoszenia, Ключ проблемы, Ключ задачи,"
    "Ключ запроса, 課題キー, 问题关键字, 事务密钥, 이슈 키",
    "id": "Issue id, Work item id, Vorgangs-ID, ID de ticket, ID de la incidencia, ID da item, ID do item, ID ticket,"
    "Id. zgłoszenia, Идентификатор проблемы, 課題ID, 问题ID, 이슈 ID",
    "title": "Summary, Title, Zusammenfassung, Résumé, Resumen, Resumo, Riepilogo, Samenvatting, Podsumowanie, Тема,"
    "Резюме, 要約, 概要, 摘要, 요약",
    "body": "Description, Beschreibung, Descripción, Descrição, Descrizione, Beschrijving, Omschrijving, Opis,"
    "Описание, 説明, 描述, 설명",
    "type": "Issue Type, Work type, Work item type, Vorgangstyp, Type de ticket, Type de demande, Tipo de Incidencia,"
    "Tipo de item, Tipo do item, Tipo ticket, Tipo di ticket, Typ zgłoszenia, Тип задачи, Тип запроса, 課題タイプ,"
    "问题类型, 事务类型, 이슈 유형",
    "labels": "Labels, Label, Stichwörter, Stichwort, Étiquettes, Etiquetas, Categorias, Rótulos, Etichette, Etykiety,"
    "Метки, ラベル, 标签, 레이블",
    "status": "Status, État, Statut, Estado, Stato, Статус, ステータス, 状态, 상태",
    "status_category": "Status Category, Statuskategorie, Catégorie d'état, Categoría de estado, Categoria do status,"
    "Categoria stato, Statuscategorie, Kategoria statusu, Категория статуса, ステータスカテゴリ, 状态类别, 상태 범주",
    "resolution": "Resolution, Lösung, Resolución, Resolução, Risoluzione, Oplossing, Rozwiązanie, Решение, 解決状況,"
    "解决结果, 해결책",
    "author": "Reporter, Autor, Rapporteur, Informador, Relator, Richiedente, Melder, Osoba zgłaszająca, Zgłaszający,"
    "Автор, 報告者, 报告人, 보고자",
    "created_at": "Created, Erstellt, Création, Créé, Creada, Creado, Criado, Creato, Creati, Aangemaakt, Utworzono,"
    "Создано, 作成日, 创建日期, 已创建, 만듦, 생성일",
    "updated_at": "Updated, Aktualisiert, Mise à jour, Actualizada, Actualizado, Atualizado, Atualizado(a), Aggiornato,"
    "Bijgewerkt, Zaktualizowano, Обновлено, Обновленo, 更新日, 已更新, 업데이트, 변경일",
    "closed_at": "Resolved, Erledigt, Résolu, Resuelta, Resuelto, Resolvido, Risolto, Opgelost, Rozwiązane,"
    "Дата решения, 解決日, 已解决, 해결됨",
    "parent": "Parent key, Parent, Parent id, Übergeordneter Schlüssel, Übergeordnet, Clé parent, Clave principal,"
    "Principal, Chave pai, Pai, Element nadrzędny, Родитель, 親, 父级, 상위 항목",
    "epic": "Epic Link, Epic-Verknüpfung, Lien d'épopée, Enlace de epic, Enlace de épica, Link do épico,"
    "Ссылка на эпик, エピックリンク, 史诗链接",
    "parent_title": "Parent summary, Epic Link Summary",
    "ignore": "",
}
_CUSTOM_FIELD = re.compile(r"[^(（]{1,40}[(（](.{1,40})[)）]")


class HeaderMatcher:
    def __init__(self, configured_fields: Mapping[str, str]) -> None:
        """`configured_fields` is the `[files.columns]` setting, which maps headers to fields."""
        if unknown_fields := set(configured_fields.values()) - set(HEADERS_BY_FIELD):
            raise InputError(
                f"[files.columns] has no field {quote_value(min(unknown_fields))}. "
                f"Use one of: {', '.join(HEADERS_BY_FIELD)}."
            )
        self._configured_fields = {normalize_name(header): field for header, field in configured_fields.items()}
        self._default_fields = {
            normalize_name(header): field
            for field, headers in HEADERS_BY_FIELD.items()
            for header in headers.split(",")
            if header
        }

    def match_columns(self, headers: Sequence[str]) -> ColumnIndexes:
        """A configured column that is in `headers` replaces the default columns of its field."""
        configured_columns: ColumnIndexes = {}
        default_columns: ColumnIndexes = {}
        for index, header in enumerate(headers):
            if field := self._configured_fields.get(normalize_name(header)):
                configured_columns.setdefault(field, []).append(index)
            elif field := self._match_default_field(header):
                default_columns.setdefault(field, []).append(index)
        return default_columns | configured_columns

    def _match_default_field(self, header: str) -> str | None:
        """Of the headers with the form `Custom field (NAME)`, only the epic link matches."""
        if field := self._default_fields.get(normalize_name(header)):
            return field
        custom_field = _CUSTOM_FIELD.fullmatch(header.strip())
        name = normalize_name(custom_field[1]) if custom_field else ""
        return "epic" if self._configured_fields.get(name, self._default_fields.get(name)) == "epic" else None
