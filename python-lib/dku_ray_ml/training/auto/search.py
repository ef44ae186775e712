"""Trying features and settings on the sample, side by side, and keeping those that do better."""

import hashlib
import json
import math
from collections.abc import Callable, Set
from dataclasses import asdict, dataclass, replace
from functools import partial

import numpy as np

from ...channel.events import emit, say, time_left
from ...features.examples import MOST_OUTCOMES
from ...metrics.figures import Parameters
from ...metrics.plan import error_of
from ...model.documents import Tried
from ...predict.transforms.means import Means
from ..checkpoints import Searched
from ..data.loading import TrainingData
from ..parameters import fixed_by_user
from ..steps import Encoded
from .budget import Budget
from .candidates import SETTINGS, Candidate, Result
from .deriving import word_scores
from .proposing import ARITHMETIC
from .sample import FEW_CODES, SamplePlan, share_sample
from .trials import Rules, try_out

_TWEEDIE_POWER = 1.4  # its loss is least at the mean, as squared error's is
_ROWS_PER_BIN = 40  # on few rows, finer bins take most of the time and gain nothing
_ROWS_PER_CODE = 2000  # with so many, trees can also split on a category itself without learning its noise


@dataclass
class Trial:
    candidate: Candidate
    result: Result
    margins: bytes
    tried: Tried


class Search:
    """A trial's result follows from the sample alone, so one that a checkpoint holds is not run again."""

    def __init__(
        self,
        data: TrainingData,
        encoded: Encoded,
        plan: SamplePlan,
        rules: Rules,
        searched: Searched,
        save: Callable[[], None],
        budget: Budget,
    ) -> None:
        self._data, self._encoded, self._plan, self._rules = data, encoded, plan, rules
        self._searched, self._save, self._budget = searched, save, budget
        settings = list(SETTINGS.items())[: max(rules.effort.settings, data.settings.trials)]
        self._settings = _distinct(settings, fixed_by_user(data.settings))
        self._planned = 2 + 4 * rules.effort.passes + len(self._settings)  # about; it is for the time left
        self.trials: list[Trial] = []
        self.is_cut_short = False

    def run(self, final_seconds: Callable[[Trial], float]) -> list[Trial]:
        """The trials of the winning features, the best first. None if there was no time for one."""
        self._final_seconds, (start, plain) = final_seconds, self.first_candidates()
        first = self._try("Trying the columns", [start, plain] if start.derived else [plain], proposes=1)
        if not first:
            return []
        lead = self._keep_best(first[-1], first[:-1])
        proposals = first[0].result["proposals"]
        for number in range(self._rules.effort.passes):
            if number:
                again = self._try("Looking for more features", [lead.candidate], proposes=1, is_listed=False)
                proposals = again[0].result["proposals"] if again else {}
            before = lead.candidate
            options = [replace(before, label=label, derived=before.derived + new) for label, new in proposals.items()]
            lead = self._add_helpful(lead, options + ([] if number else self._log_scale(before)))
            if lead.candidate is before:
                break
        lead.candidate = replace(lead.candidate, label=self._settings[0][0])  # a blend names its members by setting
        others = [self._with_setting(lead.candidate, label, chosen) for label, chosen in self._settings[1:]]
        trials = [lead, *self._try("Trying settings", others)]
        best = self._keep_best(lead, trials[1:])
        return [best, *(trial for trial in trials if trial is not best)]

    def first_candidates(self) -> tuple[Candidate, Candidate]:
        """With what nearly always helps, and without."""
        encoding, rows = self._encoded.encoding, self._encoded.profile.train.rows
        plain = self._with_setting(Candidate("", {}), "The columns as they are", self._settings[0][1])
        many = {index: codes for index, codes in enumerate(encoding.codes) if codes > FEW_CODES}
        words, has_all_means = word_scores(encoding), len(encoding.target.classes) <= MOST_OUTCOMES
        unused = [n for n, codes in many.items() if codes > 256 or (has_all_means and rows < _ROWS_PER_CODE * codes)]
        names = (["target means of large categories"] if many else []) + (["words of free text"] if words else [])
        derived = [Means([index], edges=[[]]).to_json() for index in many] + words
        return replace(plain, label=" and ".join(names).capitalize(), derived=derived, unused=unused), plain

    def _add_helpful(self, lead: Trial, options: list[Candidate]) -> Trial:
        """All that help, if they do best together; else the one that helps most."""
        trials = self._try("Trying features", options)
        helpful = [trial for trial in trials if self._gain(trial, lead) > self._needed(trial)]
        if len(helpful) < 2:
            return self._keep_best(lead, helpful)
        known, last = len(lead.candidate.derived), helpful[-1].candidate
        derived = lead.candidate.derived + [one for trial in helpful for one in trial.candidate.derived[known:]]
        together = self._try("Trying features", [replace(last, label="Those that helped, together", derived=derived)])
        best = self._keep_best(lead, helpful + together)
        for trial in helpful if best in together else []:
            trial.tried["is_kept"] = True
        return best

    def _log_scale(self, before: Candidate) -> list[Candidate]:
        """For a skewed target that is never negative, where the user left the loss open."""
        train, settings = self._encoded.profile.train, self._data.settings
        is_open = self._encoded.fit.parameters["objective"] == "reg:squarederror"
        low = train.low if settings.refit is False else min(train.low, self._encoded.profile.validation.low)
        if not is_open or fixed_by_user(settings) & {"objective", "base_score", "loss"} or low < 0:
            return []
        if not 0 < train.mean < 3 * math.sqrt(train.variance):
            return []
        logged = replace(before, is_log_scale=True)
        return [self._with_setting(logged, "The target on a logarithmic scale", self._settings[0][1])]

    def _with_setting(self, candidate: Candidate, label: str, setting: Parameters) -> Candidate:
        """XGBoost's smoothing is in units of the hessian, which weights and the target's scale both change."""
        train, unit, chosen = self._encoded.profile.train, self._rules.weight_unit, dict(setting)
        unit *= train.given_weight / train.weight  # what an exposure adds to the weights, it takes from the rates
        chosen.setdefault("max_bin", min(max(train.rows // _ROWS_PER_BIN, 64), 256))
        if candidate.is_log_scale:
            chosen |= {"objective": "reg:tweedie", "tweedie_variance_power": _TWEEDIE_POWER}
            unit *= (train.mean / self._encoded.encoding.target.scale) ** (2 - _TWEEDIE_POWER)
        chosen |= {name: float(f"{float(chosen[name]) * unit:.4g}") for name in ("lambda", "min_child_weight")}
        return replace(candidate, label=label, chosen=chosen)

    def _keep_best(self, lead: Trial, others: list[Trial]) -> Trial:
        best = max([lead, *others], key=lambda trial: 0 if trial is lead else self._gain(trial, lead) - 1e-4)
        best.tried["is_kept"] = True
        return best

    def _gain(self, trial: Trial, over: Trial) -> float:
        trial.tried["gain"] = gain(self._rules.judge, trial.result["value"], over.result["value"])
        return trial.tried["gain"]

    def _needed(self, trial: Trial) -> float:
        """More of features that were picked from many on the very rows that judge them."""
        return (0.3 if trial.candidate.label == ARITHMETIC else 0.1) / math.sqrt(trial.result["validated_rows"])

    def _try(self, stage: str, candidates: list[Candidate], proposes: int = 0, is_listed: bool = True) -> list[Trial]:
        """The trials that there was time for. The first so many also propose features."""
        pool, results, trials = self._data.pool, self._searched.results, []
        keys = [_key(candidate, number < proposes) for number, candidate in enumerate(candidates)]
        while waiting := [number for number, key in enumerate(keys) if key not in results]:
            seconds = [result["seconds"] for result in results.values()]
            if self._budget.left <= (float(np.mean(seconds)) if seconds else 0):
                self.is_cut_short = True
                break
            self._tell(stage, seconds)
            asked = [(candidates[number], number < proposes) for number in waiting]
            for number, (result, margins) in zip(waiting, pool.with_recovery(partial(self._wave, asked)), strict=False):
                results[keys[number]], self._searched.files[keys[number]] = result, margins
            self.is_cut_short |= not self._budget.left
            self._save()
        for candidate, key in zip(candidates, keys, strict=True):
            if key in results and math.isfinite(value := results[key]["value"]):
                tried: Tried = {"label": candidate.label, "value": value, "gain": 0, "is_kept": False}
                trials.append(Trial(candidate, results[key], self._searched.files[key], tried))
        for trial in trials if is_listed else []:
            self.trials.append(trial)
            say(f"{trial.candidate.label}: {self._rules.judge} {trial.result['value']:.5g}")
        return trials

    def _wave(self, asked: list[tuple[Candidate, bool]]) -> list[tuple[Result, bytes]]:
        """One for each worker."""
        share_sample(self._data, self._plan)
        rules = replace(self._rules, seconds=self._budget.left)
        return list(self._data.pool.each(try_out, asked[: len(self._data.pool)], rules))

    def _tell(self, stage: str, seconds: list[float]) -> None:
        text = stage
        if self.trials:
            waves = math.ceil(max(self._planned - len(seconds), 1) / len(self._data.pool))
            searching = min(waves * float(np.mean(seconds)), self._budget.left)
            text += f", {time_left(searching + self._final_seconds(self.trials[0]))}"
        emit({"event": "progress", "text": text})


def gain(metric: str, value: float, before: float) -> float:
    """The share by which the error fell."""
    value, before = error_of(metric, value), error_of(metric, before)
    return 1 - value / before if before > 0 else 0


def _distinct(settings: list[tuple[str, Parameters]], fixed: Set[str]) -> list[tuple[str, Parameters]]:
    """What the user has set can leave two settings alike, and their names untrue."""
    free = [{name: value for name, value in setting.items() if name not in fixed} for _, setting in settings]
    is_overridden = any(fixed & setting.keys() for _, setting in settings)
    return [
        (f"Your trees, variant {number + 1}" if is_overridden else label, setting)
        for number, (label, setting) in enumerate(settings)
        if free[number] not in free[:number]
    ]


def _key(candidate: Candidate, proposes: bool) -> str:
    return hashlib.sha256(json.dumps([asdict(candidate), proposes], sort_keys=True).encode()).hexdigest()[:16]
