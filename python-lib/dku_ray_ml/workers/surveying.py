"""Having the workers look into every file of a table."""

from ..checks.preflight import no_rows
from ..spec.locations import Entry
from ..storage.store import Store
from ..table.survey import Survey
from .pool import Crew


def survey(crew: Crew, name: str, files: list[Entry], store: Store) -> Survey:
    def attempt() -> Survey:
        whole, count = Survey(), len(crew)
        runs = [(name, files[len(files) * rank // count : len(files) * (rank + 1) // count]) for rank in range(count)]
        for part in crew.each("survey", runs):
            whole.merge(part)
        return whole

    whole = crew.persist(attempt)
    if not any(whole.rows):
        raise no_rows(store)
    return whole
