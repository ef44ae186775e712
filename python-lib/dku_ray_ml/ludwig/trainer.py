"""All that we replace in Ludwig's trainer. Written against Ludwig 0.17.10, whose own workers share no gradients.

Each worker runs Ludwig's `Trainer` as if it were alone, in a folder of its own, with the model wrapped in PyTorch's
`DistributedDataParallel`. Every epoch starts from Ludwig's checkpoint, so a resumed training takes the usual path.
"""

import hashlib
import os
import socket
import tempfile
from datetime import timedelta
from ipaddress import ip_address, ip_network
from typing import Any

import psutil
import torch
from ludwig.distributed.base import LocalStrategy
from ludwig.trainers.trainer import Trainer

from ..errors import ClusterError, JobError
from .batches import Batches
from .config import CONFIG
from .files import Files, read_folder, write_folder
from .network import Network


def join_group(
    host: str, port: int, listener: socket.socket | None, address: str, rank: int, size: int, seconds: float
) -> None:
    """Form PyTorch's process group. The first worker has the `listener` at `host` and `port`; `address` is our own."""
    for interface, addresses in psutil.net_if_addrs().items():
        networks = [
            ip_network(f"{one.address}/{one.netmask}", False) for one in addresses if one.family == socket.AF_INET
        ]
        if any(one.address == address for one in addresses) or any(
            network.is_loopback and ip_address(address) in network for network in networks
        ):
            os.environ.setdefault("GLOO_SOCKET_IFNAME", interface)  # else Gloo uses the one of the host name
    timeout = timedelta(seconds=seconds)
    descriptor = listener.detach() if listener else None
    store = torch.distributed.TCPStore(host, port, size, rank == 0, timeout, master_listen_fd=descriptor)
    backend = "cpu:gloo,cuda:nccl" if torch.cuda.is_available() else "gloo"
    torch.distributed.init_process_group(backend, store=store, rank=rank, world_size=size, timeout=timeout)


def leave_group() -> None:
    if torch.distributed.is_initialized():
        torch.distributed.destroy_process_group()


def choose_device(has_gpu: bool) -> None:
    """Ludwig uses any GPU that it can see, and falls back to the CPU silently. Allow neither unasked."""
    if not has_gpu:
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    elif not torch.cuda.is_available():
        raise ClusterError("Ray gave a worker a GPU, but PyTorch cannot use it. Check its build and the NVIDIA driver.")


class _SharedGradients(LocalStrategy):  # type: ignore[misc]
    def prepare(self, model: Any, trainer_config: Any, base_learning_rate: float) -> tuple[Any, Any]:
        model, optimizer = super().prepare(model, trainer_config, base_learning_rate)
        if torch.distributed.is_initialized():
            model = torch.nn.parallel.DistributedDataParallel(model, find_unused_parameters=True)
        return model, optimizer

    def to_device(self, model: Any, device: object = None) -> Any:
        return model.to("cuda" if torch.cuda.is_available() else "cpu")


class EpochTrainer(Trainer):  # type: ignore[misc]
    """After each `train_epoch`, the network has the best weights so far."""

    def __init__(self, network: Network, checkpoint: Files, seed: int, rank: int) -> None:
        config, model = network.ludwig.config_obj.trainer, network.ludwig.model
        config.update_batch_size_grad_accum(1)  # a batch is divided among the workers, however many they are
        used = {"loss", config.validation_metric, config.increase_batch_size_eval_metric}
        used.add(config.learning_rate_scheduler.reduce_eval_metric)
        for output in model.output_features.values():  # the other metrics would slow each step, and keep every row
            output._metric_functions = {name: one for name, one in output._metric_functions.items() if name in used}
            output.metric_names = sorted(output._metric_functions)
        super().__init__(config, model, True, skip_save_log=True, random_seed=seed, distributed=_SharedGradients())
        self._rank, self._folder = rank, tempfile.TemporaryDirectory(prefix="ray-ml-ludwig-")
        write_folder(self._folder.name, checkpoint)
        self.is_over = self.has_diverged = False

    def train_epoch(self, rows: Batches, early_stopping_rows: Batches | None) -> Any:
        """Returns Ludwig's `ProgressTracker`, which has the losses and the best epoch."""
        try:
            self.train(rows, early_stopping_rows, save_path=f"{self._folder.name}/model")
        except RuntimeError as error:
            if not self.has_diverged:
                raise
            raise JobError(f"The training diverged at once. Lower trainer.learning_rate in {CONFIG}.") from error
        return self._progress

    def checkpoint(self) -> Files:
        return read_folder(self._folder.name)

    def weights_hash(self) -> str:
        digest = hashlib.sha256()
        for weights in self.model.parameters():
            digest.update(weights.detach().float().cpu().numpy().tobytes())
        return digest.hexdigest()

    def create_checkpoint_handle(self) -> Any:
        """Leaves out the scheduler, since Ludwig would save an outdated one. `_train_loop` saves it instead."""
        return self.distributed.create_checkpoint_handle(self.dist_model, self.model, self.optimizer)

    def _train_loop(self, batcher: Any, progress: Any, *others: Any) -> tuple[bool, bool]:
        """Runs one epoch, and then always tells `train` to stop, so that the driver can store a checkpoint."""
        self._batcher, self._progress, path = batcher, progress, f"{self._folder.name}/schedule.pt"
        # On resuming, Ludwig restarts both the schedule of the learning rate and the random numbers of dropout.
        if progress.steps:
            state, rates = torch.load(path, weights_only=True)
            self.scheduler.load_state_dict(state)
            for group, rate in zip(self.optimizer.param_groups, rates, strict=True):
                group["lr"] = rate
        torch.manual_seed(hash((self.random_seed, progress.epoch, self._rank)) % 2**63)
        stops_early, self.has_diverged = super()._train_loop(batcher, progress, *others)
        torch.save([self.scheduler.state_dict(), [group["lr"] for group in self.optimizer.param_groups]], path)
        progress.incremental_step_token_usage.clear()  # both have an entry for each step
        progress.cumulative_step_token_usage.clear()
        self.is_over = stops_early or progress.steps >= self.total_steps
        return True, self.has_diverged

    def _backward_pass(self, loss: Any) -> None:
        super()._backward_pass(loss * self._batcher.weight)
