"""The negations and opposites of each language that has built-in critical words."""

from typing import NamedTuple


class CriticalVocabulary(NamedTuple):
    """Lowercase words in spoken form. Numbers are not listed, because they are generated."""

    negations: frozenset[str] = frozenset()
    opposite_groups: tuple[frozenset[str], ...] = ()


def _parse_vocabulary(negations: str, opposites: str) -> CriticalVocabulary:
    groups = tuple(frozenset(group.split()) for group in opposites.split(";"))
    return CriticalVocabulary(frozenset(negations.split()), groups)


CRITICAL_VOCABULARIES = {
    "en": _parse_vocabulary(
        "no not never none nothing nobody nowhere neither without cannot",
        "yes no; on off; up down; left right; true false; more less; before after; above below; always never; "
        "lock unlock; locked unlocked; open close; opened closed; open closed; start stop; enable disable; "
        "enabled disabled; arm disarm; armed disarmed; mute unmute; block unblock; connect disconnect; "
        "activate deactivate; install uninstall; subscribe unsubscribe; increase decrease; raise lower; higher lower; "
        "add remove; buy sell; send receive; deposit withdraw; credit debit; checking savings; confirm cancel; "
        "accept reject decline; allow deny; approve deny reject; agree disagree; correct incorrect; include exclude; "
        "plus minus; positive negative; maximum minimum; forward backward; hot cold; dollars euros pounds cents",
    ),
    "de": _parse_vocabulary(
        "nein nicht nichts nie niemals niemand ohne kein keine keinen keinem keiner keines",
        "ja nein; an aus; ein aus; auf zu; auf ab; links rechts; hoch runter; mehr weniger; öffne schließe; "
        "öffnen schließen; einschalten ausschalten; anschalten ausschalten; sperren entsperren; sperre entsperre; "
        "aktivieren deaktivieren; aktiviere deaktiviere; kaufen verkaufen; starte stoppe; immer nie",
    ),
    "es": _parse_vocabulary(
        "no nunca jamás nada nadie sin ningún ninguna ninguno tampoco",
        "sí no; enciende apaga; encender apagar; abre cierra; abrir cerrar; sube baja; más menos; izquierda derecha; "
        "bloquea desbloquea; bloquear desbloquear; activa desactiva; activar desactivar; comprar vender; siempre nunca",
    ),
    "fr": _parse_vocabulary(
        "non pas jamais rien sans aucun aucune",
        "oui non; allume éteins; allumer éteindre; ouvre ferme; ouvrir fermer; monte baisse; plus moins; "
        "gauche droite; verrouille déverrouille; verrouiller déverrouiller; active désactive; activer désactiver; "
        "acheter vendre; toujours jamais",
    ),
    "it": _parse_vocabulary(
        "no non mai niente nulla nessuno senza",
        "sì no; accendi spegni; apri chiudi; alza abbassa; più meno; sinistra destra; blocca sblocca; attiva disattiva",
    ),
    "nl": _parse_vocabulary(
        "nee niet nooit niets geen niemand zonder",
        "ja nee; aan uit; open dicht; open sluit; meer minder; links rechts; vergrendel ontgrendel",
    ),
    "pt": _parse_vocabulary(
        "não nunca jamais nada ninguém sem nenhum nenhuma",
        "sim não; ligue desligue; ligar desligar; abra feche; abrir fechar; mais menos; esquerda direita",
    ),
    "ru": _parse_vocabulary(
        "нет не никогда ничего никто без",
        "да нет; включи выключи; включить выключить; открой закрой; открыть закрыть; больше меньше",
    ),
}
