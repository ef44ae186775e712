"""One worker of a training job: its rows, its matrices and its copy of the booster."""

import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import ray
import xgboost

from ...columns.arrays import Matrix, Vector
from ...errors import DataError
from ...features.profile import Profile
from ...features.sketch import Sketch, Summary
from ...metrics.baseline import baseline
from ...metrics.diagnostics import diagnostics
from ...metrics.evaluation import Evaluation
from ...metrics.leaks import row_hashes
from ...metrics.plan import Goal
from ...predict.encoding import Encoding
from ...predict.predictor import Model, raw_scores
from ...rows.rows import LABEL, Rows, Share
from ...rows.splits import Split, row_times
from ...spec.jobs import TrainJob
from ...storage.credentials import Keyring
from ...table.roles import Roles
from ...workers.collective import Collective
from ...workers.memory import release_memory, reuse_buffers
from ...workers.worker import Worker
from ..data.matrices import Binned, bin_rows, truth_of
from ..data.matrix_plan import Layout
from ..measuring import aligned, describe
from .gpu import check_gpu

_SAMPLING = ("subsample", "colsample_bytree", "colsample_bylevel", "colsample_bynode")


@dataclass
class _Loaded:
    shares: dict[str, Share]
    roles: Roles
    rows: dict[str, Rows]


class TrainWorker(Worker):
    def __init__(self, job: TrainJob, threads: int, keyring: Keyring, tick: Callable[[], None]) -> None:
        super().__init__(job, job.sources, threads, keyring, tick)
        self._settings = job.settings
        if job.settings.gpus:
            check_gpu()
        self._peers = Collective()
        self._loaded: _Loaded | None = None
        self._times: Any = None
        self._built = ""
        self._training: xgboost.Booster | None = None
        self._binned: dict[bool, Binned] = {}  # by whether the rows are held out

    def load(self, shares: dict[str, Share], roles: Roles) -> bool:
        """Read the shares, unless they are the ones held. False if the disk had no room to keep them."""
        if not self._loaded or (self._loaded.shares, self._loaded.roles) != (shares, roles):
            self._loaded = self._times = None
            self._drop_matrices()
            self._loaded = self._read(shares, roles)
            release_memory()
        return all(rows.spool.is_local for rows in self._loaded.rows.values())

    def count_from(self, time: float) -> int:
        assert self._loaded
        if self._times is None:
            times = np.concatenate([np.empty(0), *(row_times(batch).copy() for batch in self._loaded.rows["train"])])
            self._times = np.sort(times[~np.isnan(times)])
        return len(self._times) - int(np.searchsorted(self._times, time))

    def profile(self, split: Split) -> Profile:
        assert self._loaded
        self._times, roles = None, self._loaded.roles
        parts = self._parts(self._loaded, split, (False, True))
        profile = Profile.of(parts, {name: roles.kinds[name] for name in roles.inputs}, self._settings.max_categories)
        for rows in self._loaded.rows.values():
            profile.unlabelled += rows.unlabelled
            profile.unparsed.update(rows.unparsed)
        return profile

    def sketch(self, split: Split, encoding: Encoding, bins: int) -> list[Summary]:
        sketch = Sketch(encoding, bins)
        for batch in self._side(split, False):
            sketch.observe(encoding.matrix(batch))
        return sketch.summaries()

    def sample(self, table: str, encoding: Encoding, step: int) -> list[tuple[Matrix, Vector]]:
        """One in `step` of a table's rows, encoded, with their labels."""
        assert self._loaded
        chosen = (batch.take(np.arange(0, len(batch), step)) for batch in self._loaded.rows[table])
        return [(encoding.matrix(batch), encoding.target.encode(batch[LABEL])) for batch in chosen]

    def count_copies(self, encoding: Encoding, wanted: Vector) -> Vector:
        """How often each of these sorted row hashes occurs in the training dataset."""
        assert self._loaded
        counts = np.zeros(len(wanted), np.int64)
        for batch in self._loaded.rows["train"]:
            hashes = row_hashes(encoding.matrix(batch), encoding.target.encode(batch[LABEL]))
            counts += np.bincount(np.searchsorted(wanted, hashes[np.isin(hashes, wanted)]), minlength=len(wanted))
        return counts

    def build(self, layout: Layout) -> tuple[int, int]:
        """Make the matrices, unless they are there. Returns the training and validation rows in them."""
        self.rest()
        if self._built != layout.token:
            self._drop_matrices()
            for is_held_out in (True, False):
                batches = partial(self._side, layout.split, is_held_out)
                precision = np.float64 if is_held_out and not layout.encoding.target.classes else np.float32
                truth = truth_of(batches(), layout.encoding.target, bool(self._settings.weight), precision)
                if truth.weights is not None:
                    truth.weights[:] *= layout.weight_scale
                self._binned[is_held_out] = bin_rows(batches, truth, layout, self.threads, not is_held_out)
                release_memory()
            self._layout, self._built = layout, layout.token
        train, validation = (self._binned[side].matrix for side in (False, True))
        return train.num_row() if train else 0, validation.num_row() if validation else 0

    def open_tracker(self, size: int) -> dict[str, Any]:
        return self._peers.open_tracker(size)

    def join(self, tracker: dict[str, Any], rank: int, size: int) -> None:
        self._peers.join(tracker, rank, size, timeout=2 * self._settings.stall_seconds + 10)

    def rest(self) -> None:
        self._peers.leave()

    def begin(self, parameters: dict[str, Any], goal: Goal, model: bytes) -> None:
        """Start a booster, or take up a snapshot of one."""
        self._goal = goal
        self._samples = any(parameters.get(name, 1) != 1 for name in _SAMPLING)
        matrices = [binned.matrix for binned in self._binned.values() if binned.matrix]
        self._training = xgboost.Booster({**parameters, "nthread": self.threads}, matrices, bytearray(model) or None)
        if self._layout.storage == "memory":
            reuse_buffers()

    def boost(self, done: int, count: int, wants_snapshot: bool) -> tuple[list[dict[str, Any]], bytes]:
        """Add `count` rounds. Every worker has the same figures; the first also returns the model, if asked."""
        booster, train, figures = self._booster, self._binned[False].matrix, []
        assert train
        for number in range(done, done + count):
            if self._samples:
                # A booster's first round makes the column sampler, from the random stream that also picks the rows,
                # and a snapshot lacks its state. This makes every round a first one, and keeps the cached predictions.
                booster.load_config(booster.save_config())
            booster.update(train, number)
            if number < 2:
                release_memory()
            figures.append(self.figures(number + 1))
        return figures, self.snapshot() if wants_snapshot and not self._peers.rank else b""

    def figures(self, rounds: int) -> dict[str, Any]:
        """The history's entry for the model's first `rounds`."""
        goal, is_validated = self._goal, self._layout.validation_rows > 0
        if is_validated:
            of_train = [goal.loss] * (goal.task != "ranking")
        else:
            of_train = goal.each_round if self._settings.metrics else [goal.loss]
        trained = self._cached(goal, False, rounds).figures(of_train) if of_train else {}
        if of_train and goal.loss not in trained:
            raise DataError(
                f"Training diverged at round {rounds}. Lower the learning rate, or scale down a target that is huge."
            )
        return {
            "round": rounds,
            "train": trained,
            "validation": self._cached(goal, True, rounds).figures(goal.each_round) if is_validated else {},
        }

    def export(self) -> tuple[bytes, list[str]]:
        """The training rows as pickled references into Ray's object store, and the columns that are no features."""
        truth, blocks, at = self._binned[False].truth, [], 0
        extras = {"label": truth.labels} | ({} if truth.weights is None else {"weight": truth.weights})
        if len(truth.query_starts):
            extras["qid"] = np.searchsorted(truth.query_starts, np.arange(len(truth.labels)), "right")
        for batch in self._side(self._layout.split, False):
            columns = {f"f{place}": values for place, values in enumerate(self._layout.encoding.matrix(batch).T)}
            columns |= {name: values[at : at + len(batch)] for name, values in extras.items()}
            # As bytes, since the library's NumPy 1 cannot unpickle NumPy 2's arrays.
            blocks.append(ray.put({name: (values.tobytes(), values.dtype.str) for name, values in columns.items()}))
            at += len(batch)
        return ray.cloudpickle.dumps(blocks), list(extras)

    def agrees(self, margins: list[Any]) -> bool:
        """Whether the booster gives these margins for the probe rows."""
        ours = self._booster.inplace_predict(self._layout.probe_rows(), predict_type="margin")
        return bool(np.allclose(ours, margins, rtol=1e-4, atol=1e-4 * np.abs(margins).max()))

    def snapshot(self) -> bytes:
        return bytes(self._booster.save_raw())

    def fingerprint(self) -> int:
        """Equal on all workers, unless their boosters drifted apart."""
        return zlib.crc32(self.snapshot())

    def finish(self, model: bytes, rounds: int) -> dict[str, Any]:
        self.rest()
        return describe(model, rounds, self._layout, self.threads)

    def measure(self, model: bytes, goal: Goal) -> dict[str, Any]:
        """The final figures, from the model as it is stored and the rows as a scorer would see them."""
        is_held_out = self._layout.validation_rows > 0
        booster, encoding = (
            xgboost.Booster({"nthread": self.threads}, model_file=bytearray(model)),
            self._layout.encoding,
        )
        truth, train = self._binned[is_held_out].truth, self._binned[False].truth
        if is_held_out:
            scores = _scores(booster, encoding, self._side(self._layout.split, True))
        else:  # scoring all the training rows again would take as long as many rounds
            self._training = self._training or booster  # the one that trained has them cached
            scores = self._cached(goal, False, booster.num_boosted_rounds()).scores
            self._drop_matrices()  # to make room for the charts' arrays
        evaluation = Evaluation(goal, truth, scores, self._peers)
        return {
            "figures": evaluation.figures(goal.final),
            "threshold": evaluation.threshold if goal.task == "binary" else None,
            "baseline": baseline(goal, train, truth, len(encoding.target.classes), self._peers),
            "diagnostics": diagnostics(evaluation),
        }

    def score_rival(self, features: dict[str, Any], booster: bytes, roles: Roles) -> None:
        """Score the validation rows with another run's model, reading them again if it needs other columns."""
        assert self._loaded
        self.rest()
        rival, loaded = Model(features, booster, self.threads), self._loaded
        if not roles.inputs.items() <= loaded.roles.inputs.items():
            name = "validation" if "validation" in loaded.shares else "train"
            loaded = self._read({name: loaded.shares[name]}, roles)
        scores = _scores(
            rival.booster, rival.encoding, (batch for _, batch in self._parts(loaded, self._layout.split, (True,)))
        )
        self._rival = aligned(scores, rival, self._layout.encoding.target)

    def measure_rival(self, goal: Goal) -> dict[str, float]:
        scores, threshold = self._rival
        return Evaluation(replace(goal, threshold=threshold), self._binned[True].truth, scores, self._peers).figures(
            goal.final
        )

    @property
    def _booster(self) -> xgboost.Booster:
        assert self._training
        return self._training

    def _cached(self, goal: Goal, is_held_out: bool, rounds: int) -> Evaluation:
        binned, encoding = self._binned[is_held_out], self._layout.encoding
        if binned.matrix:
            scores = self._booster.predict(
                binned.matrix,
                output_margin=bool(encoding.target.classes),
                iteration_range=(0, rounds),
                validate_features=False,
            )
        else:
            scores = _scores(self._booster, encoding, iter(()))
        return Evaluation(goal, binned.truth, scores, self._peers)

    def _read(self, shares: dict[str, Share], roles: Roles) -> _Loaded:
        return _Loaded(
            shares,
            roles,
            {name: Rows(self.tables[name], share, roles, self._settings) for name, share in shares.items()},
        )

    def _drop_matrices(self) -> None:
        self._built, self._binned, self._training = "", {}, None
        release_memory()

    def _side(self, split: Split, is_held_out: bool) -> Iterator[pa.Table]:
        assert self._loaded
        return (batch for _, batch in self._parts(self._loaded, split, (is_held_out,)))

    @staticmethod
    def _parts(loaded: _Loaded, split: Split, sides: tuple[bool, ...]) -> Iterator[tuple[bool, pa.Table]]:
        """The batches on the given sides of the split, each with its side."""
        for name, rows in loaded.rows.items():
            is_all_held_out = name == "validation" and not split.uses_all
            if is_all_held_out not in sides and not (split.fraction or split.from_time is not None):
                continue
            for batch in rows:
                held_out = split.held_out(batch) | is_all_held_out
                for side in sides:
                    if (chosen := held_out == side).any():
                        yield side, batch if chosen.all() else batch.filter(chosen)


def _scores(booster: xgboost.Booster, encoding: Encoding, batches: Iterator[pa.Table]) -> Matrix:
    none = raw_scores(booster, encoding, np.empty((0, 0)))
    return np.concatenate([none, *(raw_scores(booster, encoding, encoding.matrix(batch)) for batch in batches)])
