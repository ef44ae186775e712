"""Measuring the model in use on a new run's validation rows, so that the two can be compared."""

from dataclasses import replace

from ..channel.events import say
from ..errors import DataError, ModelError, NotFoundError
from ..metrics.bootstrap import Resampled, Spread
from ..metrics.figures import Figures
from ..metrics.plan import MetricPlan
from ..metrics.scored import Scored
from ..model.documents import Comparison
from ..model.runs import Run, id_in_use, open_run
from ..predict.encoding import Encoding, Features, Target
from ..predict.predictor import Model
from ..predict.transforms.date import Date
from ..rows.splits import Split, SplitRecord
from ..spec.jobs import TrainJob
from ..table.roles import Roles, check_present
from ..workers.worker import Worker
from .data.loading import HeldRows, TrainingData
from .data.matrix_plan import MatrixPlan
from .measuring import Evaluated


def compare(data: TrainingData, plan: MatrixPlan, metrics: MetricPlan, new: Evaluated) -> Comparison | None:
    """Its figures, or why there are none. One that does not fit never fails the new run."""
    folder = data.context.stores["output"]
    if not plan.validation_rows or not (run_id := id_in_use(folder)):
        return None
    try:
        run = open_run(folder, run_id)
        encoding = run.encoding
        ours, theirs = plan.encoding.target, encoding.target
        if (ours.name, ours.task, set(ours.class_names)) != (theirs.name, theirs.task, set(theirs.class_names)):
            raise ModelError("It has another target, task or set of classes.")
        if ours.exposure != theirs.exposure:
            raise ModelError("It has another exposure.")
        roles = _roles_for(data, encoding)
        figures, spread = data.together(
            _measure_theirs, run.features, run.booster_bytes, roles, plan.split, ours, metrics
        )
    except (DataError, ModelError, NotFoundError) as error:
        say(f"The model in use, {run_id}, cannot be measured on these rows. {error}")
        return {"run": run_id, "problem": str(error)}
    differences = {name: value - figures[name] for name, value in new.figures.items() if name in figures}
    intervals, name = (new.spread - spread).around(differences), metrics.deciding
    if name in figures:
        ends = (
            "; the new one's differs by {:+.3g} to {:+.3g} (95%)".format(*intervals[name]) if name in intervals else ""
        )
        say(f"The model in use, {run_id}, has {name} {figures[name]:.5g} on the same rows{ends}")
    if ours.task == "binary" and ours.class_names != theirs.class_names:
        data.context.warn(
            f"The positive class is now '{ours.class_names[1]}', but '{theirs.class_names[1]}' in the model in use. "
            f"Set {data.settings.title('positive_class')} to keep it from changing."
        )
    may_have_seen = _may_have_seen(run, data.job, plan.split.record())
    return {"run": run_id, "validation": figures, "difference": intervals, "may_have_seen": may_have_seen}


def _roles_for(data: TrainingData, encoding: Encoding) -> Roles:
    """How to read the validation rows for another run's encoding."""
    schema, ours = data.schemas.get("validation", data.schemas["train"]), data.roles
    names = encoding.names
    check_present(schema, names, names, "The data")
    inputs = {column.name: "text" if column.reads_text else "number" for column in encoding.inputs}
    dates = [column for column in encoding.inputs if isinstance(column, Date) and not column.is_compact]
    for column in dates:
        inputs[column.name] = form if (form := ours.inputs.get(column.name, "")) in ("date", "text") else "timestamp"
    kinds = {name: schema.columns[name].kind for name in names} | ours.kinds
    return Roles(inputs, {}, kinds, {column.name: column.zone for column in dates if column.zone} | ours.zones)


def _may_have_seen(run: Run, job: TrainJob, split: SplitRecord) -> bool:
    """Whether it can have trained on rows that are now held out, which flatters it."""
    theirs, is_refitted = run.record["split"], run.record["settings"]["refit"]
    if is_refitted or (split["kind"] != "dataset" and split["kind"] != theirs["kind"]):
        return True
    if split["kind"] == "random":  # a row's side follows from its position, which only added files keep
        files = [tuple(file.values()) for file in run.record["inputs"]["train"]["files"]]
        return theirs != split or files != job.inventories["train"].files[: len(files)]
    return split["kind"] == "group" and theirs != split


def _measure_theirs(
    worker: Worker, features: Features, booster: bytes, roles: Roles, split: Split, target: Target, metrics: MetricPlan
) -> tuple[Figures, Spread]:
    """Reads the validation rows again if that model needs other columns."""
    model, held = Model(features, booster, worker.threads), worker.get(HeldRows)
    if not roles.inputs.items() <= held.roles.inputs.items():
        name = "validation" if "validation" in held.shares else "train"
        held = HeldRows(worker, {name: held.shares[name]}, roles, held.settings)
    scored = Scored.of(model, held.side(split, True), target)
    scores, threshold = scored.calibrated, model.threshold or 0.5
    ours, theirs = target.class_names, model.encoding.target.class_names
    if ours != theirs and target.task == "binary":
        scores, threshold = -scores, 1 - threshold
    elif ours != theirs:
        scores = scores[:, [theirs.index(name) for name in ours]]
    evaluation = replace(scored, calibrated=scores).evaluation(replace(metrics, threshold=threshold), worker.peers)
    return (figures := evaluation.figures(metrics.final)), Resampled(evaluation).spread(figures)
