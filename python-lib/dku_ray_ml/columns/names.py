"""What a column's name says about it."""

import re


def _any_of(words: str) -> frozenset[str]:
    return frozenset(words.split())


_IDS = _any_of("id ids uid uuid guid key pk idx row rowid rownum no nr num number ref serial seq ticket email phone")
# Entities that are usually new at prediction time, unlike a shop or a product.
_SUBJECTS = _any_of(
    "customer cust client user member subscriber patient subject participant person employee student applicant "
    "borrower household account policy session visitor device case"
)
# Entities that new rows will name again, however few rows each has.
_RECURRING = _any_of(
    "shop store branch product item sku article brand model category type plan zip zipcode postcode postal city town "
    "region country"
)
_MEASURES = _any_of("price cost amount total value income salary balance age size area sqft weight length distance")
_OUTCOMES = _any_of(
    "reason cause cancel cancelled canceled cancellation churn churned refund refunded exit termination chargeback"
)
_COUNTS = _any_of("of count")  # as in number_of_rooms
_TIMES = _any_of("date day time timestamp datetime ts ds dt t week month year period step")
_EVENTS = _any_of(
    "order ordered transaction txn event sale sold purchase invoice created visit booking snapshot observed recorded "
    "measured scheduled payment claim posted placed issued trip ride call"
)
# Dates that describe a person or a thing. A start can be the event date if the table is sorted by it; an attribute
# never is.
_STARTS = _any_of("signup sign registered registration joined join enrolled activated activation release renewal")
_ENDS = _any_of("start started end ended open opened")  # of an event if they give a time of day, else of a contract
_BIRTHS = _any_of(
    "birth birthdate birthday born dob bday naissance geburtsdatum geburtstag nacimiento nascita nascimento "
    "geboortedatum founded built construction manufactured"
)
_ATTRIBUTES = _any_of("hire hired since first last latest previous next due expiry expires expiration maturity")
_CHANGES = _any_of("update updated modified")  # last_updated dates the row itself


def words_of(name: str) -> list[str]:
    """The same two words for customer_id, customerID and "Customer Id"."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)] or [""]


def names_an_id(name: str) -> bool:
    words = words_of(name)
    if len(words) == 1 and words[0].removesuffix("id") in {*_SUBJECTS, "index"}:
        return True
    return (words[-1] in _IDS or words[0] == "id") and not _COUNTS.intersection(words)


def names_a_code(name: str) -> bool:
    """Such as id, zip or job_code."""
    words = words_of(name)
    if "per" in words:  # as in revenue_per_store
        return False
    return names_an_id(name) or words[-1] in ("code", *_RECURRING) or words[-1].removesuffix("id") in _RECURRING


def names_a_subject(name: str) -> bool:
    """Such as customer, or patient_id."""
    return names_an_id(name) and any(word.removesuffix("id") in _SUBJECTS for word in words_of(name))


def names_a_time(name: str) -> bool:
    """Nothing but a word such as date or week."""
    return _TIMES.issuperset(words_of(name))


def mentions_a_time(name: str) -> bool:
    """Such as event_time or created_at."""
    return bool(_TIMES.intersection(words_of(name))) or words_of(name)[-1] == "at"


def names_an_event(name: str) -> bool:
    """For a column of dates: a name such as date or order_date."""
    return names_a_time(name) or bool(_EVENTS.intersection(words_of(name)))


def names_a_start(name: str) -> bool:
    """For a column of dates: a name such as signup_date."""
    words = set(words_of(name))
    return bool(words & _STARTS or (words & _ENDS and not words & {"time", "timestamp", "ts", "at", *_EVENTS}))


def names_an_attribute(name: str) -> bool:
    """For a column of dates: a name such as date_of_birth or last_login."""
    words = set(words_of(name))
    return bool(words & _BIRTHS or (words & _ATTRIBUTES and not words & _CHANGES))


def names_something_recurring(name: str) -> bool:
    """Such as zip, or product_id."""
    return any(word.removesuffix("id") in _RECURRING for word in words_of(name)) and not names_a_subject(name)


def names_a_measure(name: str) -> bool:
    """Such as price."""
    return bool(_MEASURES.intersection(words_of(name)))


def names_an_outcome(name: str) -> bool:
    """Such as cancel_reason."""
    return bool(_OUTCOMES.intersection(words_of(name)))
