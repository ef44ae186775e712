"""Hiding secrets in what people read: a job's log, and other people's command lines."""

import re

from ..channel.events import Event, parse
from ..storage.credentials import without_secrets

MASK = "***"
_WORD = re.compile(r"""(?:"[^"]*"?|'[^']*'?|[^\s"'])+""")
_SECRET_NAME = re.compile(r"(?i)key|secret|token|pass|pwd|cred|auth|bearer|cookie|sig|dsn|^-(p|u|-user)$")
_NAME = re.compile(
    r"--?[a-z][a-z\d]{0,15}([._-][a-z\d]{1,15})*|-[A-Z]|[A-Z]{1,15}\d?(_[A-Z\d]{1,15})+|[a-z]{1,15}(_[a-z]{1,15})*|[A-Z]{1,12}"
)
_PLAIN = r"[a-z]{1,15}\d{0,2}|\d{1,8}"
_HARMLESS = re.compile(rf"(s3://|[./~]{{0,3}})(?:{_PLAIN})(?:[./_-](?:{_PLAIN}))*/?|[&|;<>]+|\d\.?\d*e-?\d")
_ACCESS_KEY = re.compile(r"A[KS]IA[A-Z\d]{12,}")


def heard(line: str, secrets: list[str]) -> tuple[Event | None, str]:
    """A log line's event, and the line. Only prose is masked: a column may well be named like a header's value."""
    if (event := parse(line)) and "text" in event:
        event["text"] = without_secrets(str(event["text"]), secrets)
    if event and "finding" in event:
        event["finding"]["detail"] = without_secrets(event["finding"]["detail"], secrets)
    return event, without_secrets(line, secrets)


def mask_command(command: str) -> str:
    """Keeps what is plainly harmless, such as flags, paths and small numbers, and hides all else."""
    shown, hides_next = [], False
    for word in _WORD.findall(command[:2000])[:40]:
        name, sign, value = word.partition("=")
        if sign and _NAME.fullmatch(name) and not hides_next:
            shown.append(f"{name}={value if _is_harmless(value) and not _SECRET_NAME.search(name) else MASK}")
        else:
            is_flag = (
                word.startswith("--" if hides_next else "-") and _NAME.fullmatch(word) and not re.match(r"-[pu].", word)
            )
            shown.append(word if is_flag or (_is_harmless(word) and not hides_next) else MASK)
        hides_next = (
            not sign
            and bool(_SECRET_NAME.search(word))
            and (not hides_next or shown[-1] == word or word.lower() == "bearer")
        )
    return " ".join(shown)


def mask_name(name: str) -> str:
    return _ACCESS_KEY.sub(MASK, name[:120])


def _is_harmless(word: str) -> bool:
    return (
        len(word) < 120
        and bool(_HARMLESS.fullmatch(word))
        and not re.search(r"(?i)secret|passw|[\da-f]{8}-[\da-f]{4}-", word)
    )
