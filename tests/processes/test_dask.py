"""`ClusterProfiler` on real clusters, on this machine."""

import asyncio
import os

import pytest

distributed = pytest.importorskip("distributed")

from ndprof import NdprofError  # noqa: E402
from ndprof.dask import ClusterProfiler  # noqa: E402


def local_cluster(**options):
    return distributed.LocalCluster(
        host="127.0.0.1",
        protocol="tcp://",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},  # it serves HTTP even without one
        threads_per_worker=1,
        **options,
    )


def work_on(client, worker, count):
    def work():
        import numpy as np

        a = np.ones(4)
        for _ in range(count):
            np.hypot(a, a)

    client.submit(work, workers=[worker], pure=False).result()


def test_workers_that_join_leave_and_die():
    with local_cluster(n_workers=1) as cluster, distributed.Client(cluster) as client:
        (first,) = client.nthreads()
        work_on(client, first, 1000)
        with ClusterProfiler(client) as run:
            work_on(client, first, 1)
            assert run.profile.op_counts["hypot"] == 1
            cluster.scale(2)
            client.wait_for_workers(2)
            (late,) = set(client.nthreads()) - {first}
            work_on(client, late, 10)
            work_on(client, first, 100)
            client.retire_workers([first])
        data = run.profile.data
        assert (run.profile.op_counts["hypot"], data.processes, data.notes) == (111, 2, ())
        plugins = client.run(lambda dask_worker: list(dask_worker.plugins), workers=[late])[late]
        assert not [name for name in (*plugins, *cluster.scheduler.plugins) if "ndprof" in name]

        with ClusterProfiler(client) as run:
            work_on(client, late, 10)
            client.run(os._exit, 1, workers=[late], on_error="ignore")
        (note,) = run.profile.data.notes
        assert note.startswith("1 worker process died")


def close_slowly(dask_worker):
    close = dask_worker.plugin_remove

    async def plugin_remove(name):
        await asyncio.sleep(1)
        return await close(name)

    dask_worker.plugin_remove = plugin_remove


@pytest.mark.parametrize("read_inside_the_block", [False, True])
def test_a_retired_worker_that_is_still_closing_is_waited_for(read_inside_the_block):
    with local_cluster(n_workers=1) as cluster, distributed.Client(cluster) as client:
        (worker,) = client.nthreads()
        with ClusterProfiler(client) as run:
            work_on(client, worker, 10)
            client.run(close_slowly)
            client.retire_workers([worker])
            early = read_inside_the_block and run.profile
        profile = early or run.profile
        assert (profile.op_counts["hypot"], profile.data.notes) == (10, ())


def test_a_worker_that_is_closing_by_itself_is_waited_for(capfd):
    class Lingering(distributed.WorkerPlugin):
        async def teardown(self, worker):
            await asyncio.sleep(1)

    with local_cluster(n_workers=1) as cluster, distributed.Client(cluster) as client:
        (worker,) = client.nthreads()
        client.register_plugin(Lingering())
        with ClusterProfiler(client) as run:
            work_on(client, worker, 10)
            client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.close_worker(worker))
            while any(client.run(lambda dask_worker: list(dask_worker.plugins)).values()):
                pass
        assert (run.profile.op_counts["hypot"], run.profile.data.notes) == (10, ())
    assert "ndprof" not in capfd.readouterr().err


def test_the_block_may_close_the_client_but_not_the_cluster():
    with local_cluster(n_workers=1, processes=False) as cluster:
        (worker,) = cluster.workers.values()
        with ClusterProfiler(client := distributed.Client(cluster)) as run:
            work_on(client, worker.address, 10)
            client.close()
        assert run.profile.op_counts["hypot"] == 10
        assert not [name for name in worker.plugins if "ndprof" in name]

        run = ClusterProfiler(client := distributed.Client(cluster)).__enter__()
        client.close()
    with pytest.raises(NdprofError, match="cluster was closed"):
        run.__exit__()


def test_workers_that_share_a_process_count_each_op_once():
    with (
        local_cluster(n_workers=2, processes=False) as cluster,
        distributed.Client(cluster) as client,
    ):
        with ClusterProfiler(client, events=True) as run:
            for worker in client.nthreads():
                work_on(client, worker, 10)
        assert (run.profile.op_counts["hypot"], run.profile.data.processes) == (20, 1)
        assert run.profile.data.events
