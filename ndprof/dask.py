"""Profiles the workers of a Dask cluster. It needs the extra `dask`, and ndprof on every node."""

import asyncio
import contextlib
import importlib
import pickle
import time
import uuid
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple, Self

from distributed import Client, Scheduler, SchedulerPlugin, Status, Worker, WorkerPlugin
from msgspec.structs import replace

from ndprof.capture.environment import describe_environment
from ndprof.capture.recording import Recording, unrecorded
from ndprof.errors import NdprofError
from ndprof.model import storage
from ndprof.model.merge import merge
from ndprof.profile import Profile
from ndprof.profiler import capture_options, live_profile
from ndprof.text.wording import counted

__all__ = ["ClusterProfiler"]

_PATIENCE_SECONDS = 30
_RECONNECT_SECONDS = 3


class ClusterProfiler:
    """Records on every worker, including those that join or leave during the `with` block.

    It takes the options of `OpProfiler`.
    """

    def __init__(self, client: Client, **options: Any) -> None:
        capture_options(**options)
        if client.asynchronous:
            raise NdprofError("ClusterProfiler needs a Client that is not asynchronous")
        self._client: Any = client
        self._options = options
        self._name: str | None = None
        self._profile: Profile | None = None

    def __enter__(self) -> Self:
        if self._name:
            raise RuntimeError("this ClusterProfiler is recording already; nest a new one instead")
        self._name, self._profile = f"ndprof-{uuid.uuid4().hex}", None
        self._client.register_plugin(_Depot(), name=self._name)
        self._address = self._client.scheduler.address
        try:
            self._client.register_plugin(_Recorder(self._name, self._options), name=self._name)
        except BaseException:
            self._client.unregister_scheduler_plugin(self._name)
            self._name = None
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        name, self._name = self._name, None
        with self._connection() as client:
            try:
                client.run_on_scheduler(_stop_recruiting, name)
                client.run(_dismiss, name, on_error="ignore")  # a worker may have just died
            finally:
                parts = client.run_on_scheduler(_withdraw, name, ())
                client.unregister_scheduler_plugin(name)
                self._profile = _add_up(parts, ())

    def _connection(self) -> contextlib.AbstractContextManager[Any]:
        """The block may have closed the client, and left the cluster running."""
        if self._client.status == "running":
            return contextlib.nullcontext(self._client)
        connect: Callable[..., Client] = Client
        security = self._client.security
        try:
            return connect(
                self._address, timeout=_RECONNECT_SECONDS, set_as_default=False, security=security
            )
        except OSError as error:
            raise NdprofError(
                "the cluster was closed before its profile was fetched; "
                "close it after the ClusterProfiler block"
            ) from error

    @property
    def profile(self) -> Profile:
        """The sum over all workers; inside the block, what they have recorded so far."""
        if self._name:
            answered = set(self._client.run(_send_so_far, self._name, on_error="ignore").values())
            return _add_up(self._client.run_on_scheduler(_withdraw, self._name, answered), answered)
        if self._profile is None:
            raise RuntimeError("this ClusterProfiler has no profile; use it in a `with` block")
        return self._profile


class _Part(NamedTuple):
    """What a process has recorded, as a profile file holds it. It is empty at the start."""

    process: str
    content: bytes = b""
    final: bool = False

    def is_current(self, answered: Collection[str]) -> bool:
        return self.final or self.process in answered


class _Depot(SchedulerPlugin):
    """Holds each process's profile on the scheduler, where it outlives the workers."""

    def __init__(self) -> None:
        self.parts: dict[str, _Part] = {}
        self.processes: dict[str, str] = {}  # by the address of each worker not known to be dead
        self.retired_at: dict[str, float] = {}

    def log_event(self, topic: str, msg: Any) -> None:
        """Unlike `remove_worker`, this hook tells a worker that retires from one that died."""
        match msg:
            case {"action": "remove-worker", "worker": address, "expected": True}:
                self.retired_at[address] = time.monotonic()
            case {"action": "remove-worker", "worker": address}:
                self.processes.pop(address, None)

    def expects_more(self, answered: Collection[str], asked_at: float) -> bool:
        """The scheduler forgets a retired worker first; only then does it hand in its profile."""
        return any(
            not self.parts[process].is_current(answered)
            and time.monotonic() < self.retired_at.get(address, asked_at) + _PATIENCE_SECONDS
            for address, process in self.processes.items()
        )


class _Share:
    """The recording of one process. Workers that are threads of it would count each op again."""

    def __init__(self, options: dict[str, Any]) -> None:
        self.process = uuid.uuid4().hex
        self.workers: set[str] = set()
        self.recording = Recording()
        self.recording.start(capture_options(**options))

    def part(self) -> _Part:
        with unrecorded():
            content = storage.to_bytes(self.recording.snapshot())
        return _Part(self.process, content, final=not self.recording.running)


_shares: dict[str, _Share] = {}


class _Recorder(WorkerPlugin):
    def __init__(self, name: str, options: dict[str, Any]) -> None:
        self.name, self._options = name, options

    async def setup(self, worker: Worker) -> None:
        if self.name not in _shares:
            _shares[self.name] = _Share(self._options)
        share = _shares[self.name]
        share.workers.add(worker.id)
        await _on_scheduler(worker, _enrol, self.name, worker.address, share.process)

    async def teardown(self, worker: Worker) -> None:
        """The last worker of a process to leave hands in its profile."""
        if share := _shares.get(self.name):
            share.workers.discard(worker.id)
            if not share.workers:
                del _shares[self.name]
                share.recording.stop()
                part = share.part()
                share.recording.reset()
                await _on_scheduler(worker, _deposit, self.name, part)


async def _dismiss(name: str, dask_worker: Any) -> None:
    """A closing worker removes its plugins itself, and logs an error for one that is gone."""
    if dask_worker.status is not Status.closing and name in dask_worker.plugins:
        await dask_worker.plugin_remove(name)


async def _send_so_far(name: str, dask_worker: Worker) -> str:
    share = _shares[name]
    await _on_scheduler(dask_worker, _deposit, name, share.part())
    return share.process


async def _on_scheduler(worker: Worker, function: Callable[..., None], *args: object) -> None:
    """What `Client.run_on_scheduler` does, from a worker."""
    await worker.scheduler.run_function(
        function=pickle.dumps(function), args=pickle.dumps(args), kwargs=pickle.dumps({})
    )


def _stop_recruiting(name: str, dask_scheduler: Scheduler) -> None:
    del dask_scheduler.worker_plugins[name]


def _enrol(name: str, address: str, process: str, dask_scheduler: Scheduler) -> None:
    if isinstance(depot := dask_scheduler.plugins.get(name), _Depot):
        depot.parts.setdefault(process, _Part(process))
        depot.processes[address] = process
        depot.retired_at.pop(address, None)  # a restarted worker can have the same port


def _deposit(name: str, part: _Part, dask_scheduler: Scheduler) -> None:
    depot = dask_scheduler.plugins.get(name)
    # Deposits travel on connections of their own, so an earlier one can arrive after the last.
    if isinstance(depot, _Depot) and not depot.parts[part.process].final:
        depot.parts[part.process] = part


async def _withdraw(name: str, answered: Collection[str], dask_scheduler: Any) -> list[_Part]:
    depot, asked_at = dask_scheduler.plugins[name], time.monotonic()
    while depot.expects_more(answered, asked_at):
        await asyncio.sleep(0.01)
    return list(depot.parts.values())


def _add_up(parts: Sequence[_Part], answered: Collection[str]) -> Profile:
    """`answered` names the processes that are still recording and have just sent their part."""
    with unrecorded():
        data = merge(storage.from_bytes(part.content) for part in parts if part.content)
        if lost := sum(not part.is_current(answered) for part in parts):
            note = (
                f"{counted(lost, 'worker process', 'worker processes')} died or did not answer, "
                "and some or all of the ops made there are missing."
            )
            data = replace(data, notes=(*data.notes, note))
        importlib.import_module("numpy")
        # Replay runs here, so it can speak only for workers that are like this machine.
        here = describe_environment()
        alike = all(there == here for there in data.environments if there.numpy)
        return live_profile(data) if alike else live_profile(data).with_replay(0)
