"""How many workers, and how large, for the data, the preset's ceilings and the nodes that are up."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from ..predict.encoding import Encoding
from ..spec.cluster import Ceilings
from ..spec.settings import JobSettings, TrainSettings

GB = 1 << 30
PROCESS_BYTES = 300 << 20
JOBS_SHARE = 0.7  # of a machine's memory; Ray keeps the rest
_VALUES_PER_CPU = 20_000_000
_SEARCHED_VALUES_PER_CPU, _MAX_CPUS_PER_TRIAL, _MAX_TRIALS_AT_ONCE = 1_000_000, 4, 60
_BYTES_PER_GPU, _UNSEEN_CPUS_PER_GPU = 8 * GB, 4
# For a cluster that has no worker node yet and whose preset says nothing: sizes that any node can hold.
_UNSEEN_CPUS, _UNSEEN_TOTAL_CPUS, _UNSEEN_BYTES_PER_CPU = 2, 32, 2 * GB
_NETWORK_TRAINING_ROWS_PER_CPU, _NETWORK_SCORING_ROWS_PER_CPU = 10_000, 100_000
_MAX_NETWORK_TRAINING_CPUS = 32  # they divide each batch among them, and more would have too few rows each
_FORECAST_ROWS_PER_CPU, _MAX_FORECAST_CPUS = 400_000, 32  # only a huge table gets more
SCORING_COST = 10  # of a value, in the unit by which training is sized


@dataclass(frozen=True)
class Node:
    cpus: int
    memory: int
    gpus: int = 0


@dataclass(frozen=True)
class Demand:
    rows: int
    columns: int
    bytes: int  # for all the rows, over all workers
    cpus: int = 1  # that the work can use, however few the rows


@dataclass(frozen=True)
class Shape:
    workers: int
    cpus: int
    memory: int  # reserved for each worker
    memory_limit: int  # the most that each could have
    gpus: int = 0

    def __str__(self) -> str:
        gpu = ", 1 GPU" if self.gpus else ""
        return f"{self.workers} worker(s) of {self.cpus} CPU(s){gpu} and {self.memory / GB:.1f} GB"


def training_bytes(rows: int, columns: int, outputs: int = 1, bytes_per_value: float = 4) -> int:
    """XGBoost holds each value's bin twice, and for each row its label, index, gradients and predictions."""
    return int(rows * (columns * bytes_per_value + 40 + 20 * outputs))


def training_demand(rows: int, columns: int, settings: TrainSettings) -> Demand:
    """A search fits many models on few rows, so it can use more CPUs than those rows alone would get."""
    effort, values = settings.effort_needs, rows * columns
    trials = max(effort.trials_at_once, settings.trials if settings.trials > 1 else 0)
    trials = min(trials * (max(settings.folds, 1) if effort.searches else 1), _MAX_TRIALS_AT_ONCE)
    cpus_each = min(math.ceil(values / _SEARCHED_VALUES_PER_CPU), _MAX_CPUS_PER_TRIAL)
    return Demand(rows, columns, training_bytes(rows, columns), max(trials * cpus_each, 1))


def network_demand(rows: int, is_training: bool = True) -> Demand:
    """Of a Ludwig model. Its rows stay on disk, so the memory is that of PyTorch and the network."""
    cpus = math.ceil(rows / (_NETWORK_TRAINING_ROWS_PER_CPU if is_training else _NETWORK_SCORING_ROWS_PER_CPU))
    return Demand(rows, 1, GB, min(cpus, _MAX_NETWORK_TRAINING_CPUS) if is_training else cpus)


def forecast_demand(rows: int, columns: int) -> Demand:
    """The series stay on disk, and the model learns from a sample of them, so little memory is needed."""
    return Demand(
        rows, columns, min(rows * 100, GB // 2), min(math.ceil(rows / _FORECAST_ROWS_PER_CPU), _MAX_FORECAST_CPUS)
    )


def bytes_per_value(encoding: Encoding, bins: int) -> float:
    """One missing value, or one column of many categories, widens how XGBoost stores all the others."""
    widest = max(bins, encoding.most_codes)
    width = 1 if widest <= 256 else 2 if widest <= 65_536 else 4
    missing = sum(column.missing_share for column in encoding.inputs) / len(encoding.inputs)
    return width + (4 * (1 - missing) if missing else width)


def offered_memory(ceilings: Ceilings, up: Sequence[Node]) -> int:
    """What a job can have of the preset's largest node; 0 if the preset does not say."""
    stated = int(JOBS_SHARE * ceilings.max_worker_memory_gb * GB)
    # One with as many CPUs and not far less memory is taken to be of that kind.
    alike = [node.memory for node in up if node.cpus >= ceilings.max_worker_cpus > 0 and node.memory > 0.75 * stated]
    return min(stated, max(alike, default=stated))


def choose_shape(
    demand: Demand,
    settings: JobSettings,
    ceilings: Ceilings,
    nodes: Sequence[Node],
    may_grow: bool = True,
    up: Sequence[Node] = (),
) -> Shape:
    """`nodes` holds what is free, and `up` the whole nodes. Only `max_cpus`, or no nodes, invites asking for more."""
    largest, stated_memory = ceilings.max_worker_cpus, offered_memory(ceilings, up or nodes)
    if settings.gpus:
        most = (ceilings.max_gpus if may_grow else 0) or len(_per_gpu(nodes)) or 1
        most = min(most, ceilings.max_gpus or most, (ceilings.max_cpus // max(settings.cpus_per_worker, 1)) or most)
        settings = settings.model_copy(
            update={"workers": settings.workers or min(math.ceil(demand.bytes / _BYTES_PER_GPU) or 1, most)}
        )
        largest = min(largest, max((share.cpus for share in _per_gpu(up or nodes)), default=_UNSEEN_CPUS_PER_GPU))
        nodes = _per_gpu(nodes)
    present = sum(node.cpus for node in nodes)
    allowed = (ceilings.max_cpus if may_grow else min(ceilings.max_cpus, present)) or present or _UNSEEN_TOTAL_CPUS
    largest = largest or max((node.cpus for node in nodes), default=_UNSEEN_CPUS)
    worker_memory = stated_memory or max((node.memory for node in nodes), default=largest * _UNSEEN_BYTES_PER_CPU)
    for_memory = math.ceil(demand.bytes / max(worker_memory - PROCESS_BYTES, PROCESS_BYTES))
    if stated_memory and ceilings.max_cpus and allowed > present and not settings.gpus:
        for_memory = min(for_memory, max(allowed // largest, len(nodes), 1))  # each takes a whole node, with its CPUs
    wanted = min(max(math.ceil(demand.rows * demand.columns / _VALUES_PER_CPU), for_memory, demand.cpus), allowed)

    def count(cpus: int) -> int:
        if settings.workers:
            return settings.workers
        fitting = sum(node.cpus // cpus for node in nodes) if wanted <= present else allowed
        return max(min(max(math.ceil(wanted / cpus), for_memory), allowed // cpus, fitting), 1)

    def preference(cpus: int) -> tuple[bool, int, int, int]:
        total = count(cpus) * cpus
        seats = sum(min(node.cpus // cpus, 1) if settings.gpus else node.cpus // cpus for node in nodes)  # one a GPU
        fits = total <= allowed and (total > present or seats >= count(cpus))
        return fits or cpus == 1, min(count(cpus), max(for_memory, 1)), min(total, wanted), -count(cpus)

    cpus = settings.cpus_per_worker or max(range(1, min(largest, wanted) + 1), key=preference)
    workers = max(min(count(cpus), demand.rows), 1)
    room = _room(nodes, workers, cpus)
    limit = (
        min(stated_memory, room or stated_memory)
        or room
        or max(worker_memory * cpus // largest, 0 if nodes else _UNSEEN_BYTES_PER_CPU * cpus)
    )
    if room and not settings.workers and PROCESS_BYTES + demand.bytes / workers > limit:
        sizes = [settings.cpus_per_worker] if settings.cpus_per_worker else range(1, min(largest, wanted) + 1)
        workers, cpus, limit = max(
            _in_memory(demand, nodes, sizes, allowed, stated_memory),
            key=lambda one: (min(one[0] * one[1], wanted), -one[0], -one[1]),
            default=(workers, cpus, limit),
        )
    return Shape(workers, cpus, min(PROCESS_BYTES + demand.bytes // workers, limit), limit, settings.gpus)


def _in_memory(
    demand: Demand, nodes: Sequence[Node], sizes: Iterable[int], allowed: int, stated_memory: int
) -> Iterator[tuple[int, int, int]]:
    """Workers, CPUs and memory with which the rows fit. Shares are equal, so a node with little may have to idle."""
    for cpus in sizes:
        for workers, offer in enumerate(_offers(nodes, cpus)[: allowed // cpus], 1):
            if PROCESS_BYTES + demand.bytes / workers <= (limit := min(offer, stated_memory or offer)):
                yield workers, cpus, limit


def is_far_below(shape: Shape, other: Shape, demand: Demand) -> bool:
    """Whether the other is worth waiting for."""
    fits = [PROCESS_BYTES + demand.bytes / one.workers <= one.memory_limit for one in (shape, other)]
    return 4 * shape.workers * shape.cpus <= other.workers * other.cpus or fits == [False, True]


def bundle_for(shape: Shape, free: Sequence[Node]) -> dict[str, float]:
    """With memory only where no node need start: on GCP and Azure a node type states none, and would never fit."""
    bundle: dict[str, float] = {"CPU": shape.cpus} | ({"GPU": 1} if shape.gpus else {})
    seats = (
        min(node.cpus // shape.cpus, node.memory // max(shape.memory, 1), node.gpus if shape.gpus else node.cpus)
        for node in free
    )
    return bundle | {"memory": shape.memory} if sum(seats) >= shape.workers else bundle


def _per_gpu(nodes: Sequence[Node]) -> list[Node]:
    usable = [(node, min(node.gpus, node.cpus)) for node in nodes]
    return [Node(node.cpus // gpus, node.memory // gpus) for node, gpus in usable for _ in range(gpus)]


def _room(nodes: Sequence[Node], workers: int, cpus: int) -> int:
    """The most memory that each worker can have on these nodes; 0 if their CPUs do not suffice."""
    offers = _offers(nodes, cpus)
    return offers[workers - 1] if len(offers) >= workers else 0


def _offers(nodes: Sequence[Node], cpus: int) -> list[int]:
    """The memory of each worker if there are one, two, three and so on."""
    return sorted(
        (node.memory // sharing for node in nodes for sharing in range(1, node.cpus // cpus + 1)), reverse=True
    )


def one_cpu_each(shape: Shape) -> Shape:
    """Reading and writing use one thread, so only a process for each CPU keeps them all at work."""
    memory = min(PROCESS_BYTES + max(shape.memory - PROCESS_BYTES, 0) // shape.cpus, shape.memory_limit // shape.cpus)
    return replace(shape, workers=shape.workers * shape.cpus, cpus=1, memory=memory)
