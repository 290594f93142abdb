"""Decides whether a Jira issue is done, from its status and resolution names in Jira's main languages."""

import unicodedata
from functools import lru_cache


@lru_cache(maxsize=4096)
def normalize_name(name: str) -> str:
    """Remove case, accents, whitespace and punctuation, so that the spellings of a name compare equal."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", name[:200].casefold())))


def _parse_names(comma_separated_names: str) -> frozenset[str]:
    return frozenset(map(normalize_name, comma_separated_names.split(",")))


DONE_NAMES = _parse_names(
    "done, closed, resolved, complete, completed, fixed, released, fertig, erledigt, geschlossen, terminé, terminé(e),"
    "fermé, fermée, résolu, listo, hecho, finalizado, finalizada, cerrado, cerrada, resuelto, resuelta, terminado,"
    "concluído, itens concluídos, pronto, fechado, fechada, resolvido, fatto, completato, completata, chiuso, chiusa,"
    "risolto, gereed, gesloten, opgelost, gotowe, zamknięte, готово, выполнено, закрыт, закрыта, решен, решена, 完了,"
    "クローズ, 解決済み, 完成, 已完成, 已关闭, 已解决, 완료, 종료, 해결됨"
)
OPEN_NAMES = _parse_names(
    "new, indeterminate, to do, open, backlog, in progress, in review, reopened, zu erledigen, aufgaben, offen,"
    "in arbeit, erneut geöffnet, à faire, ouvert, en cours, rouvert, por hacer, tareas por hacer, abierta, en curso,"
    "reabierta, reabierto, a fazer, itens pendentes, aberto, em andamento, reaberto, da completare, in corso, riaperto,"
    "te doen, actief, heropend, do zrobienia, w toku, к выполнению, в работе, переоткрыт, 進行中, 再オープン, 待办,"
    "正在进行, 重新打开, 해야 할 일, 진행 중"
)
ABANDONED_NAMES = _parse_names(
    "won't do, won't fix, will not do, duplicate, duplicated, cancelled, canceled, rejected, declined, invalid,"
    "obsolete, abandoned, withdrawn, incomplete, cannot reproduce, can't reproduce, not a bug, not a problem,"
    "not planned, works as designed, works for me, out of scope, auto closed, later, duplikat, abgebrochen, abgelehnt,"
    "storniert, wird nicht erledigt, wird nicht behoben, nicht reproduzierbar, doublon, annulé, annulé(e), annulée,"
    "rejeté, refusé, ne sera pas fait, ne sera pas corrigé, impossible à reproduire, duplicado, duplicada, cancelado,"
    "cancelada, rechazado, rechazada, no se hará, no se arreglará, no se puede reproducir, rejeitado, não será feito,"
    "não vai ser feito, duplicato, annullato, rifiutato, duplicaat, geannuleerd, afgewezen, anulowano, odrzucone,"
    "дубликат, отменено, отменена, отклонено, не будет выполнено, не будет исправлено, 重複, キャンセル, 対応しない,"
    "却下, 重复, 已取消, 被否决, 중복, 취소됨"
)
UNRESOLVED_NAMES = _parse_names(
    "unresolved, nicht erledigt, non résolu, sin resolver, não resolvido, non risolto, niet opgelost, nierozwiązane,"
    "не решен, нет решения, 未解決, 未解决, 미해결"
) | {""}


def is_issue_done(status: str, category: str, resolution: str | None, *, has_resolution_date: bool) -> bool | None:
    """Return None if the state is unknown. `resolution` is None if the input lacks it, and "" if it is blank."""
    status, category, resolution_name = map(normalize_name, (status, category, resolution or ""))
    if status in ABANDONED_NAMES or resolution_name in ABANDONED_NAMES:
        return False
    if category in DONE_NAMES or category in OPEN_NAMES:
        return category in DONE_NAMES
    # Some workflows do not clear the resolution of a reopened issue, so the status takes precedence.
    if status in OPEN_NAMES:
        return False
    if has_resolution_date or resolution_name not in UNRESOLVED_NAMES or status in DONE_NAMES:
        return True
    return None if resolution is None else False
