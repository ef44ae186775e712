"""All that a worker needs to turn its rows into the same matrices as every other, now or after a restart."""

import secrets
from dataclasses import dataclass, field

from ..table.arrays import Matrix
from ..table.encoding import Encoding
from ..table.split import Split


@dataclass(frozen=True)
class Layout:
    split: Split
    encoding: Encoding
    reference: Matrix
    train_rows: int
    validation_rows: int
    token: str = field(default_factory=lambda: secrets.token_hex(8))
