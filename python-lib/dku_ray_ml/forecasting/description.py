"""Finding out what a history is like: its periods, the meaning of its gaps, its covariates and its last period."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ..channel.events import say
from ..columns.arrays import Matrix, Vector
from ..columns.values import DAY_MS
from ..errors import DataError, SettingsError, listed
from ..series.features import FeaturePlan
from ..series.panel import PERIOD
from ..series.profile import PanelProfile, paired_totals, share_of_expected
from ..series.timeline import MIN_PERIODS, Timeline, find_timeline
from ..workers.worker import Worker
from .data import SeriesData, merged
from .panels import Gaps, HeldPanels, Layout
from .reading import MAX_CATEGORIES, Seen

_YEAR_MS = 365 * DAY_MS
_MANY_GAPS, _FEW_BLANKS, _FREQUENT_CHANGES = 0.05, 0.02, 0.25  # shares of the rows
_MIN_NEIGHBOURS_SHARE = 0.005  # of the rows. With fewer, the frequency that was found is not that of the series


@dataclass(frozen=True)
class Description:
    timeline: Timeline
    season: int
    is_median: bool
    origin: int  # of the forecast: the history's last period that is complete
    periods: Vector  # to forecast
    instants: Vector  # of those
    values_by_period: Vector
    has_filled_gaps: bool
    known: list[str]
    static: list[str]
    past: list[str]
    vocabularies: dict[str, list[str]]
    required: list[str]  # the known covariates that are hardly ever blank in the history, and may not be in the future
    uses: dict[str, str]  # of every covariate, in words

    @property
    def steps(self) -> int:
        """The most that the forecast lies ahead of its origin."""
        return int(self.periods.max()) - self.origin

    def feature_plan(self, end: int) -> FeaturePlan:
        """For a model that learns from the periods up to `end`."""
        timeline, periods = self.timeline, np.arange(self.periods.max() + 1)
        has_a_year = bool(np.ptp(timeline.times(np.array([0, end + 1]))) >= _YEAR_MS)
        calendar = timeline.calendar.parts(periods + timeline.first, has_a_year)
        if timeline.format == "number" and 1 < self.season <= end:
            calendar = {"place in the season": periods % self.season}
        long_season = timeline.calendar.long_season if timeline.calendar.long_season <= end else 0
        columns = self.known, self.static, self.past, self.vocabularies, self.has_filled_gaps
        return FeaturePlan(self.season, long_season, self.steps, self.is_median, calendar, *columns)


def describe(data: SeriesData) -> Description:
    """Afterwards the workers hold whole series."""
    settings, seen = data.settings, data.seen()
    data.context.warn(*seen.warnings)
    timeline = _timeline(data, seen)
    season = settings.season or timeline.calendar.season
    periods, instants = timeline.following(_horizon(data, timeline, season))
    vocabularies = {name: sorted(values) for name, values in seen.categories.items() if len(values) <= MAX_CATEGORIES}
    data.layout = layout = _layout(data, seen, timeline, int(periods.max()) + 1, vocabularies)
    profile = data.ask(merged, _profile, timeline.last)
    assert profile
    _check_frequency(data, timeline, profile)
    say(
        f"{profile.series:,} series by {timeline.calendar.frequency}, from {timeline.describe(0)} to "
        f"{timeline.describe(timeline.last)}, with a season of {season}"
    )
    data.gaps = _gaps(data, layout, profile)
    rows = profile.values_by_period.sum()
    has_filled_gaps = bool(data.gaps.are_zero and profile.inner_gaps > _MANY_GAPS * rows)
    changing = {name for name, count in zip(layout.covariates, profile.changing, strict=True) if count}
    often_blank = {
        name for name, count in zip(layout.covariates, profile.blanks, strict=True) if count > _FEW_BLANKS * rows
    }
    unfilled = _unfilled(data, layout, profile) if has_filled_gaps else []
    known = [name for name in data.covariates.known if name in layout.covariates and name not in unfilled]
    static = [name for name in layout.covariates if name not in changing and name not in known]
    past = [name for name in data.covariates.numbers if name in changing and name not in known]
    # A column that names each series alone would only let the trees learn its noise.
    static += [name for name in settings.series if 1 < len(vocabularies.get(name, ())) <= profile.series / 2]
    if "future" in data.tables and not data.covariates.known:
        data.context.warn("The future table has none of the history's other columns, so the model does not use it.")
    return Description(
        timeline=timeline,
        season=season,
        is_median=settings.point == "median",
        origin=_origin(data, timeline, season, profile),
        periods=periods,
        instants=instants,
        values_by_period=profile.values_by_period + profile.gaps_by_period * data.gaps.are_zero,
        has_filled_gaps=has_filled_gaps,
        known=known,
        static=static,
        past=past,
        vocabularies={name: vocabularies[name] for name in (*known, *static) if name in vocabularies},
        required=[name for name in known if name not in often_blank],
        uses=_uses(data, layout, known, static, past),
    )


def _gaps(data: SeriesData, layout: Layout, profile: PanelProfile) -> Gaps:
    settings = data.settings
    are_zero = profile.leaves_zeros_out if settings.gaps == "auto" else settings.gaps == "zero"
    if profile.inner_gaps and settings.gaps == "auto":
        meaning = "zero, since the table seems to leave its zeros out" if are_zero else "unknown"
        data.context.warn(
            f"{profile.inner_gaps:,} period(s) within a series have no row, and count as {meaning}. If that is wrong, "
            f"set {settings.title('gaps')}."
        )
    by_period = {name: profile.values_of_periods(number) for number, name in enumerate(layout.covariates)}
    return Gaps(are_zero, {name: values for name, values in by_period.items() if values is not None})


def _unfilled(data: SeriesData, layout: Layout, profile: PanelProfile) -> list[str]:
    """The known covariates whose latest value is a poor guess for a gap. A wrong weekday, say, would reveal a zero."""
    rows, changes = profile.values_by_period.sum(), dict(zip(layout.covariates, profile.changes, strict=True))
    unshared = [name for name in data.covariates.known if name not in data.gaps.covariates]
    if names := [name for name in unshared if changes.get(name, 0) > _FREQUENT_CHANGES * rows]:
        data.context.warn(
            f"The future values of {listed(names)} are not used: they change often, and the history lacks them where "
            "it has no row. To use them, give the history its rows of zeros."
        )
    return names


def _zone(data: SeriesData, table: str) -> str:
    return data.tables[table].schema.columns[data.settings.time_column].zone


def _timeline(data: SeriesData, seen: Seen) -> Timeline:
    if not (times := seen.times["history"]):
        raise DataError(f"'{data.settings.target}' has no values. Choose another target.")
    return find_timeline(pa.array(list(times)), np.array(list(times.values())), _zone(data, "history"), data.settings)


def _horizon(data: SeriesData, timeline: Timeline, season: int) -> int:
    settings = data.settings
    if (horizon := settings.horizon or season) > timeline.last + 1:
        raise SettingsError(
            f"{settings.title('horizon')} is {horizon:,}{'' if settings.horizon else ', which is one season'}, but the "
            f"history has only {timeline.last + 1:,} periods. Give a horizon of at most that."
        )
    return horizon


def _layout(data: SeriesData, seen: Seen, timeline: Timeline, width: int, vocabularies: dict[str, list[str]]) -> Layout:
    """The history's rows are used up to the last period that has a value, and the future table's after it."""
    settings, periods = data.settings, {}
    for table, times in seen.times.items():
        is_history = table == "history"
        texts = pa.array(sorted({*times, *(seen.blank_times if is_history else ())}), pa.string())
        own = timeline.periods_of(texts, _zone(data, table), settings) if len(texts) else np.empty(0)
        is_used = (own >= 0) & (own <= timeline.last) if is_history else (own > timeline.last) & (own < width)
        periods[table] = pa.table({settings.time_column: texts, PERIOD: own.astype(np.int32)}).filter(is_used)
    texts = {name: vocabularies[name] for name in data.covariates.texts if name in vocabularies}
    return Layout(settings, timeline, width, periods, [*data.covariates.numbers, *texts], texts)


def _check_frequency(data: SeriesData, timeline: Timeline, profile: PanelProfile) -> None:
    """Weeks that end on Sunday in one series and on Monday in another look like days."""
    pairs = profile.values_by_period.sum() - profile.series
    if data.settings.frequency == "auto" and profile.neighbours <= _MIN_NEIGHBOURS_SHARE * pairs:
        raise DataError(
            f"The times in '{data.settings.time_column}' are not evenly spaced: they only fit periods of one "
            f"{timeline.calendar.frequency}, and hardly any series has rows in two such periods in a row.",
            f"Set {data.settings.title('frequency')}. If a series has several rows in a period, first add them up in a "
            "Group recipe.",
        )


def _origin(data: SeriesData, timeline: Timeline, season: int, profile: PanelProfile) -> int:
    """A last period that is partly filled would pull every forecast down. Leaving out a true one costs little."""
    if timeline.last < MIN_PERIODS or profile.negatives > 0.05 * profile.values_by_period.sum():
        return timeline.last
    totals = data.ask(lambda replies: np.sum(list(replies), axis=0), _totals, timeline.last, data.gaps)
    if (share := share_of_expected(totals, [season, timeline.calendar.long_season])) is None:
        return timeline.last
    data.context.warn(
        f"The last period, {timeline.describe(timeline.last)}, has only {share:.0%} of the total that was to be "
        "expected. It seems to be partly filled, so the forecast does not use its values."
    )
    return timeline.last - 1


def _uses(data: SeriesData, layout: Layout, known: list[str], static: list[str], past: list[str]) -> dict[str, str]:
    uses = {name: f"left out: {reason}" for name, reason in data.covariates.left_out.items()}
    for name in data.covariates.texts:
        is_few = name in layout.vocabularies
        uses[name] = "left out: it is text that " + ("changes" if is_few else f"has over {MAX_CATEGORIES} values")
    if unused := [name for name in data.covariates.known if name not in layout.covariates]:
        data.context.warn(
            f"{listed(unused)} of the future table cannot be used: over {MAX_CATEGORIES} different texts."
        )
    for names, use in ((known, "known in advance"), (static, "constant within a series"), (past, "past values only")):
        uses |= dict.fromkeys(names, use)
    return uses


def _profile(worker: Worker, last: int) -> PanelProfile | None:
    return merged(PanelProfile.of(panel, last) for panel in worker.get(HeldPanels).panels(Gaps()))


def _totals(worker: Worker, last: int, gaps: Gaps) -> Matrix:
    panels = worker.get(HeldPanels).panels(gaps)
    return sum((paired_totals(panel, last) for panel in panels), np.zeros((2, last)))
