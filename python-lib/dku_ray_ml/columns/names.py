"""What a column's name says about it."""

import re


def _any_of(words: str) -> frozenset[str]:
    return frozenset(words.split())


_IDS = _any_of("id ids uid uuid guid key pk idx row rowid rownum no nr num number ref serial seq")
# Entities that are usually new at prediction time, unlike a shop or a product.
_SUBJECTS = _any_of(
    "customer cust client user member subscriber patient subject participant person employee student applicant "
    "borrower household account policy session visitor device case"
)
_COUNTS = _any_of("of count")  # as in number_of_rooms
_TIMES = _any_of("date day time timestamp datetime ts ds dt t week month year period step")
_EVENTS = _any_of(
    "order ordered transaction txn event sale sold purchase invoice created visit booking snapshot observed recorded "
    "measured scheduled payment claim posted placed issued"
)
# Dates that describe a person or a thing. A start can be the event date if the table is sorted by it; an attribute
# never is.
_STARTS = _any_of("signup sign registered registration joined join opened open enrolled activated activation start")
_ATTRIBUTES = _any_of(
    "birth birthdate birthday born dob bday naissance geburtsdatum geburtstag nacimiento nascita nascimento "
    "geboortedatum founded built construction manufactured hire hired since first last latest previous next due "
    "expiry expires expiration maturity"
)


def _words(name: str) -> list[str]:
    """The same two words for customer_id, customerID and "Customer Id"."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)] or [""]


def names_an_id(name: str) -> bool:
    words = _words(name)
    if len(words) == 1 and words[0].removesuffix("id") in {*_SUBJECTS, "index"}:
        return True
    return (words[-1] in _IDS or words[0] == "id") and not _COUNTS.intersection(words)


def names_a_subject(name: str) -> bool:
    """Such as customer, or patient_id."""
    return names_an_id(name) and any(word.removesuffix("id") in _SUBJECTS for word in _words(name))


def names_a_time(name: str) -> bool:
    """Nothing but a word such as date or week."""
    return _TIMES.issuperset(_words(name))


def mentions_a_time(name: str) -> bool:
    """Such as event_time or created_at."""
    return bool(_TIMES.intersection(_words(name))) or _words(name)[-1] == "at"


def names_an_event(name: str) -> bool:
    """For a column of dates: a name such as date or order_date."""
    return names_a_time(name) or bool(_EVENTS.intersection(_words(name)))


def names_a_start(name: str) -> bool:
    """For a column of dates: a name such as signup_date."""
    return bool(_STARTS.intersection(_words(name)))


def names_an_attribute(name: str) -> bool:
    """For a column of dates: a name such as date_of_birth or last_login."""
    return bool(_ATTRIBUTES.intersection(_words(name)))
