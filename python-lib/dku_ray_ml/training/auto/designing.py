"""`effort: standard` and `best`: from a search on the sample to the features, settings and rounds of the model."""

import math
from collections.abc import Callable
from dataclasses import asdict, replace
from typing import TypeVar

from ...channel.events import say
from ...metrics.figures import Parameters
from ...metrics.plan import is_reweighted
from ...model.documents import SearchRecord
from ..boosting.engine import Fit
from ..checkpoints import Design, Member, Searched
from ..data.binning import weight_unit
from ..data.blocks import Blocks
from ..data.loading import TrainingData
from ..parameters import fixed_by_user
from ..steps import Encoded
from .budget import Budget
from .candidates import EFFORTS, Candidate, Result, parameters_for
from .deriving import with_derived
from .quick import blocks_for
from .sample import SamplePlan, plan_sample, share_sample
from .search import Search, Trial, gain
from .trials import Rules, choose_members, usable_splits

Reply = TypeVar("Reply")

_UNTRIED_DISTANCE = 8.0  # rate times rounds, where nothing could be tried
_MORE_ROWS = 1.25  # the final fit has the validated rows too, and a lower rate, so it can go further than a trial
_LEVEL_LEFT = 0.05  # of a shift in the target, in deviations. What is left falls as exp(-rate * rounds)
_MOST_ROUNDS, _MOST_TREES, _HIGHEST_RATE = 3000, 20_000, 0.3
_WATCHED_SHARE, _WATCHED_ROWS = 0.04, 200_000
_STEPPED_METRICS = ("accuracy", "precision", "recall", "f1", "cost")  # too jumpy to compare by


class Designer:
    def __init__(self, data: TrainingData, encoded: Encoded, budget: Budget) -> None:
        self._data, self._encoded, self._budget, self._settings = data, encoded, budget, data.settings
        effort, metrics = EFFORTS[data.settings.effort], encoded.fit.metrics
        self._fixed, self._is_reweighted = fixed_by_user(data.settings), is_reweighted(encoded.fit.parameters)
        judge = metrics.deciding
        if judge in _STEPPED_METRICS:
            judge = "auc" if self._is_reweighted else metrics.loss
        self.rules = Rules(effort, encoded.encoding.target, metrics, judge, weight_unit(encoded.profile))
        self.plan: SamplePlan = plan_sample(
            encoded.split, encoded.profile, encoded.encoding, effort.sample_rows, effort.sample_values
        )
        self._members = effort.members if self.plan.is_whole else 1

    def search(self, searched: Searched, save: Callable[[], None]) -> Design:
        data, rules = self._data, self.rules
        share = 0.55 if self.plan.is_whole else 0.3
        search = Search(data, self._encoded, self.plan, rules, searched, save, self._budget.part(share))
        splits = self._on_sample(usable_splits)
        trials = search.run(self._final_seconds) if splits else []
        record: SearchRecord = {
            "effort": self._settings.effort,
            "metric": rules.judge,
            "is_sampled": not self.plan.is_whole,
            "validated_rows": trials[0].result["validated_rows"] if trials else 0,
            "tried": [trial.tried for trial in search.trials],
            "gain": 0,
            "members": [],
            "is_cut_short": search.is_cut_short,
        }
        if not trials:
            why = "no time" if splits else "too few rows, groups or times"
            say(f"Nothing could be tried, as there were {why} for it. The model has general settings")
            members = [self._member(search.first_candidates()[0], None, 0)]
            return {"members": members, "threshold": rules.metrics.threshold or 0.5, "record": record}
        plain = next((trial for trial in search.trials if not trial.candidate.derived), search.trials[0])
        chosen, value, threshold = trials[:1], trials[0].result["value"], trials[0].result["threshold"]
        record["gain"] = gain(rules.judge, value, plain.result["value"])
        if self._members > 1:
            parameters = parameters_for(self._settings, self._encoded.encoding, trials[0].candidate.chosen)
            margins = [trial.margins for trial in trials]
            numbers, alone, value, threshold = self._on_sample(choose_members, margins, parameters)
            chosen, gained = [trials[number] for number in numbers], gain(rules.judge, value, alone)
            record["tried"].append({"label": "A blend of settings", "value": value, "gain": gained, "is_kept": True})
            record["gain"] = 1 - (1 - record["gain"]) * (1 - gained)
        members = [self._member(trial.candidate, trial.result, number) for number, trial in enumerate(chosen)]
        return {"members": members, "threshold": threshold, "record": record}

    def encoded(self, design: Design) -> Encoded:
        """The first member's fit, on all the training rows."""
        lead, encoded = design["members"][0], self._encoded
        candidate = Candidate(**lead["candidate"])
        encoded = replace(encoded, encoding=replace(encoded.encoding, is_log_scale=candidate.is_log_scale))
        encoded = with_derived(self._data, encoded, self.plan, candidate.derived, candidate.unused)
        metrics = replace(encoded.fit.metrics, threshold=encoded.fit.metrics.threshold or design["threshold"] or 0.5)
        blocks, parameters = self._blocks(), parameters_for(self._settings, encoded.encoding, candidate.chosen)
        rounds = self.rounds_of(lead)
        fit = Fit(parameters, metrics, rounds, is_watched=blocks.watched_share > 0, ends=self._budget.ends)
        say(f"Fitting on all training rows: {rounds} rounds at a rate of {parameters['learning_rate']:.2g}")
        return replace(encoded, fit=fit, blocks=blocks)

    def rounds_of(self, member: Member) -> int:
        """At least enough to reach the level of the latest rows, which the search may never have seen."""
        periods, candidate = self._encoded.encoding.periods, Candidate(**member["candidate"])
        if not periods or periods.level_shift <= _LEVEL_LEFT or "rounds" in self._fixed:
            return member["rounds"]
        rate = parameters_for(self._settings, self._encoded.encoding, candidate.chosen)["learning_rate"]
        return max(member["rounds"], math.ceil(math.log(periods.level_shift / _LEVEL_LEFT) / float(rate)))

    def _on_sample(self, step: Callable[..., Reply], *arguments: object) -> Reply:
        def attempt() -> Reply:
            share_sample(self._data, self.plan)
            return self._data.pool.first(step, *arguments, self.rules)

        return self._data.pool.with_recovery(attempt)

    def _blocks(self) -> Blocks:
        """Where the sample cannot tell the rounds, a few rows are watched for when to end."""
        profile, settings = self._encoded.profile, self._settings
        is_random = not (self._encoded.split.is_by_group or self._encoded.split.is_by_time or settings.group)
        is_watched = self.plan.growth > 1 and is_random and not self._is_reweighted and "rounds" not in self._fixed
        share = min(_WATCHED_SHARE, _WATCHED_ROWS / profile.train.rows) if is_watched else 0
        return replace(blocks_for(settings, profile, self._encoded.encoding), watched_share=share)

    def _member(self, candidate: Candidate, result: Result | None, number: int) -> Member:
        """As far as its trial went, and further for more rows, in steps as small as the effort and the time allow."""
        effort, blocks, encoding = self.rules.effort, self._blocks(), self._encoded.encoding
        distance = _UNTRIED_DISTANCE
        if result:
            distance = effort.rate * result["rounds"] * _MORE_ROWS * (1.5 if result["is_capped"] else 1)
            distance *= self.plan.growth ** (0.7 if blocks.watched_share else 0.3)
        outputs = int(self._encoded.fit.parameters.get("num_class", 1))
        columns = len(encoding.codes) + len(candidate.derived)
        values = (self._encoded.profile.train.rows / blocks.count + 20_000) * columns * outputs**0.6
        most = min(max(effort.work / values, effort.least_rounds), _MOST_ROUNDS, max(_MOST_TREES / outputs, 100))
        if result:
            most = min(most, 0.7 * self._budget.left / self._round_seconds(result))
        rate = float(f"{min(max(distance / max(most, 1), effort.lowest_rate), _HIGHEST_RATE):.2g}")
        if "rounds" in self._fixed:
            rounds = self._settings.rounds
            rate = float(f"{min(distance / rounds, _HIGHEST_RATE):.2g}")
        elif "learning_rate" in self._fixed:
            rounds = min(math.ceil(distance / float(self._encoded.fit.parameters["learning_rate"])), 100_000)
        else:
            rounds = math.ceil(max(min(distance / rate, most), 1))
        chosen: Parameters = candidate.chosen | {"learning_rate": rate, "seed": self._settings.seed + number}
        deeper = int(math.log(max(self.plan.growth / blocks.count, 1), 4)) if blocks.watched_share else 0
        chosen["max_depth"] = int(chosen["max_depth"]) + min(deeper, 2)
        if blocks.count > 1:  # a block is a sample already, in which a row that all blocks hold has part of its weight
            chosen |= {"subsample": 1, "min_child_weight": float(chosen["min_child_weight"]) / blocks.count}
        return {"candidate": asdict(replace(candidate, chosen=chosen)), "rounds": rounds}

    def _round_seconds(self, result: Result) -> float:
        """For a round of every member."""
        workers = len(self._data.pool)
        if self.plan.is_whole:
            return result["round_seconds"] * (1.5 + math.ceil((self._members - 1) / workers))
        return result["round_seconds"] * max(1.5 / min(self.plan.chances) / self._blocks().count / workers, 1)

    def _final_seconds(self, trial: Trial) -> float:
        return self._member(trial.candidate, trial.result, 0)["rounds"] * self._round_seconds(trial.result)
