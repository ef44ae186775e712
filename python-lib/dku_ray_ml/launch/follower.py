"""Following a job to its end: each log line once, and its outcome as a result or as its cause."""

import time
from collections.abc import Callable

from ..channel.events import Event
from ..errors import ClusterError, JobError, RayMlError, UnreachableError, error_named
from ..spec.jobs import Job
from ..storage.credentials import FetchingKeyring, without_secrets
from .credential_sender import CredentialSender
from .dashboard import ENDED, Dashboard, JobState
from .masking import heard
from .small_jobs import DriverUnfitError

Listener = Callable[[Event], None]

_START_SECONDS, _CPU_SECONDS, _SILENT_SECONDS = 60, 20, 60
_RAY_CHATTER = ("INFO job_manager.py", "Running entrypoint for job", "INFO worker.py")


class Follower:
    def __init__(self, job: Job, dashboard: Dashboard, keyring: FetchingKeyring, listen: Listener) -> None:
        self._job, self._dashboard, self._keyring, self._listen = job, dashboard, keyring, listen
        self._sender = CredentialSender(job, dashboard, keyring, lambda text: self._tell("warning", text))
        self._started = self._stirred = time.monotonic()
        self._rerun = "Run again; training resumes from its last checkpoint." if job.kind == "train" else "Run again."
        self._read, self._has_spoken = 0, False
        self._last_line = ""
        self._failure: RayMlError | None = None
        self.result: Event | None = None

    def follow(self) -> Event:
        """The job's result. Raises its failure, or that it was lost or overran."""
        job, answered, misses, is_away = self._job, time.monotonic(), 0, False
        while True:
            state = None
            try:
                state = self._dashboard.job(job.name)
                misses = 0 if state else misses + 1
                if state:
                    self.catch_up(is_final=state["status"] in ENDED)
                if state and state["status"] not in ENDED:
                    self._sender.tend()
                answered, is_away = time.monotonic(), False
            except UnreachableError as error:
                if self.result:
                    return self.result
                if job.in_driver and state and state["status"] == "FAILED":  # its log went with its node
                    return self._outcome(state)
                if time.monotonic() - answered > job.settings.orphan_seconds:
                    raise UnreachableError(
                        f"Lost touch with job {job.name} for {job.settings.orphan_seconds:g} s; if it still runs, it "
                        f"stops itself. {error}"
                    ) from error
                if not is_away:
                    self._tell("warning", f"{error} Trying again for up to {job.settings.orphan_seconds:g} s.")
                state, is_away = None, True
            if state and state["status"] in ENDED:
                return self._outcome(state)
            if self.result and misses:
                return self.result
            self._check_time(state, misses)
            # Each look costs the head node, so a long job is looked at less often until its end is near.
            calm = time.monotonic() - (answered if is_away else self._stirred)
            time.sleep(min(0.1 + calm / 15, 2, job.settings.orphan_seconds / 10))

    def catch_up(self, is_final: bool = False) -> None:
        log = self._dashboard.log(self._job.name)
        end = len(log) if is_final else log.rfind("\n") + 1
        if end > self._read:
            lines, self._read = log[self._read : end].split("\n"), end
            for line in filter(None, lines):
                self._hear(*heard(line, [*self._keyring.secrets, *self._dashboard.secrets]))

    def _hear(self, event: Event | None, line: str) -> None:
        self._has_spoken |= event is not None
        if event and (
            event["event"] in ("key", "refused", "done") or event.get("round", 0) > 0.95 * event.get("rounds", 1)
        ):
            self._stirred = time.monotonic()
        if event is None:
            if not any(chatter in line for chatter in _RAY_CHATTER):
                self._last_line = line
                self._tell("output", line)
        elif event["event"] == "key":
            self._sender.address_to(event["key"])
            self._listen({"event": "key"})
        elif event["event"] == "failed":
            self._failure = error_named(event["error"])(event["text"], event.get("remedy", ""))
        else:
            if event["event"] == "refused":
                self._sender.renew_now()
            elif event["event"] == "done":
                self.result = event
            self._listen(event)

    def _check_time(self, state: JobState | None, misses: int) -> None:
        job, elapsed = self._job, time.monotonic() - self._started
        if misses >= 3:
            raise JobError(
                f"Job {job.name} is lost: the cluster no longer knows it, most likely because its head restarted. "
                f"{self._rerun}"
            )
        if elapsed > job.time_limit_seconds:
            raise JobError(job.timeout_message)
        if state and state["status"] == "PENDING" and job.in_driver and elapsed > _CPU_SECONDS:
            raise DriverUnfitError(f"Job {job.name} found no free CPU for its driver.")
        if state and job.in_driver and not self._has_spoken and elapsed > _SILENT_SECONDS:
            raise DriverUnfitError(f"Job {job.name} did not get going on the node that Ray gave it.")
        if state and state["status"] == "PENDING" and elapsed > job.settings.wait_seconds + _START_SECONDS:
            raise JobError(
                f"The cluster did not start job {job.name} within {elapsed:.0f} s. {state.get('message')} Check the "
                "head node."
            )

    def _outcome(self, state: JobState) -> Event:
        if self.result:
            return self.result
        has_no_cause = not self._failure and state["status"] == "FAILED"
        if self._job.in_driver and (has_no_cause or isinstance(self._failure, ClusterError)):
            cause = self._failure or "Its process or its node was lost."
            raise DriverUnfitError(f"Job {self._job.name} could not work in its driver. {cause}")
        if self._failure:
            raise self._failure
        if state["status"] == "STOPPED":
            raise JobError(f"Job {self._job.name} was stopped on the cluster.")
        if state.get("driver_exit_code") in (-9, 137):
            raise JobError(
                f"Job {self._job.name} was killed on the head node, perhaps for lack of memory. {self._rerun}"
            )
        cause = (
            without_secrets(str(state.get("message")), self._dashboard.secrets)
            .partition("last available logs")[0]
            .strip(" ,\n")
        )
        raise JobError(f"Job {self._job.name} ended with no result: {cause[:500]}. {self._last_line[:300]}".strip())

    def _tell(self, event: str, text: str) -> None:
        self._listen({"event": event, "text": text})
