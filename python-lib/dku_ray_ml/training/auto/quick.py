"""`effort: quick`."""

from ...features.profile import Profile
from ...predict.encoding import Encoding
from ...spec.settings import TrainSettings
from ..boosting.engine import Fit
from ..data.blocks import ONE_BLOCK, Blocks


def quick(settings: TrainSettings, profile: Profile, encoding: Encoding, fit: Fit) -> tuple[Fit, Blocks]:
    return fit, ONE_BLOCK
