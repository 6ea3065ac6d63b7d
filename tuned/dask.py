"""A plugin that makes Dask's workers multiply with `tuned`. Needs the extra `dask`."""

from typing import Any

from dask.system import CPU_COUNT
from distributed import Worker, WorkerPlugin
from distributed.comm.addressing import get_address_host
from threadpoolctl import ThreadpoolController
from tornado.ioloop import PeriodicCallback

from tuned import cache, interception
from tuned.checks import one_of
from tuned.problem import MODES

_RECOUNT_MILLISECONDS = 30_000


class TunedPlugin(WorkerPlugin):
    """Enables `tuned` on every worker, with its own host's profile and share of the cores.

    Pass one to `Client.register_plugin`. It reaches workers that join later too.
    """

    name = "tuned"

    def __init__(self, *, mode: interception.Mode = "accurate") -> None:
        one_of("mode", mode, MODES)
        self.mode = mode

    async def setup(self, worker: Worker) -> None:
        cache.activate()  # the host may have been tuned since the worker imported `tuned`
        _process.join(worker, self.mode)
        await _process.share_cores(worker)

    def teardown(self, worker: Worker) -> None:
        _process.leave(worker)


class _Process:
    """The plugin's hold on this process, which several workers may share."""

    def __init__(self) -> None:
        self._members: dict[Worker, tuple[object, PeriodicCallback]] = {}
        self._blas_limits: list[tuple[Any, int]] = []

    def join(self, worker: Worker, mode: interception.Mode) -> None:
        holder = interception.hold(mode)
        if not self._members:
            libraries = ThreadpoolController().select(user_api="blas").lib_controllers
            self._blas_limits = [(library, library.num_threads) for library in libraries]
        recount = PeriodicCallback(lambda: self.share_cores(worker), _RECOUNT_MILLISECONDS)
        recount.start()
        self._members[worker] = holder, recount

    def leave(self, worker: Worker) -> None:
        if worker not in self._members:
            return
        holder, recount = self._members.pop(worker)
        recount.stop()
        interception.release(holder)
        if not self._members:
            for library, threads in self._blas_limits:
                library.set_num_threads(threads)

    async def share_cores(self, worker: Worker) -> None:
        """Limit the BLAS, and with it the engine, to the cores that each task may count on."""
        task_threads = await worker.scheduler.ncores() | {worker.address: worker.state.nthreads}
        host = get_address_host(worker.address)
        tasks = sum(n for address, n in task_threads.items() if get_address_host(address) == host)
        if self._members:
            for library, threads in self._blas_limits:
                library.set_num_threads(min(threads, max(1, CPU_COUNT // tasks)))


_process = _Process()
