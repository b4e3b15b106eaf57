"""Dask's side of the comparisons, in a process of its own. Prints one JSON object.

Usage: dask_peer.py run|call|queue COUNT SLOTS
"""

import json
import os
import resource
import sys
import time

import dask
import distributed

# The settings that its manual suggests for many small tasks.
TUNED = {
    "distributed.scheduler.work-stealing": False,
    "distributed.scheduler.worker-saturation": float("inf"),
    "distributed.worker.profile.enabled": False,
}


def spawn(number: int) -> int:
    return os.waitpid(os.posix_spawn("/bin/true", ["/bin/true", "-", str(number)], {"LANG": "C.UTF-8"}), 0)[1]


def nothing(number: int) -> int:
    return 0


def main(mode: str, count: int, slots: int) -> None:
    dask.config.set(TUNED)
    workers = 0 if mode == "queue" else slots
    task = nothing if mode == "call" else spawn
    with distributed.LocalCluster(n_workers=workers, threads_per_worker=1, host="127.0.0.1",
                                  dashboard_address=None, silence_logs=50) as cluster:
        with distributed.Client(cluster) as client:
            if workers:
                client.gather(client.map(task, range(-200, 0)))
            start = time.perf_counter()
            futures = client.map(task, range(count))
            if workers:
                assert not any(client.gather(futures))
            while not workers and len(cluster.scheduler.tasks) < count:
                time.sleep(0.01)
            print(json.dumps({"seconds": time.perf_counter() - start, "version": distributed.__version__,
                              "mib": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024}), flush=True)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
