"""What every step of one training works with."""

from dataclasses import dataclass

from .boosting.engine import Engine
from .data.loading import TrainingData
from .stages import Stages


@dataclass(frozen=True)
class Training:
    data: TrainingData  # the rows on the workers, and the job's settings
    engine: Engine  # runs the boosting rounds
    stages: Stages  # keeps finished work, for a run that resumes
