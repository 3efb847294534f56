"""A Ray cluster of several nodes on this machine, which listens on loopback and talks to nobody else."""

import os
from contextlib import contextmanager
from tempfile import TemporaryDirectory
from unittest.mock import patch

SETTINGS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Despite its name this holds on Linux too: use loopback, and do not look for a route to a public name server.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_enable_metrics_collection": "0",
    "RAY_health_check_initial_delay_ms": "0",
    "RAY_health_check_period_ms": "500",
}
NODE = {"node_ip_address": "127.0.0.1", "object_store_memory": 400 << 20, "include_log_monitor": False}


@contextmanager
def local_cluster(nodes):
    """A head with no processors and this many nodes with one each. This process is connected to the head."""
    with TemporaryDirectory(prefix="ray") as folder, patch.dict(os.environ, SETTINGS, RAY_TMPDIR=folder):
        import ray
        from ray._private.node import Node
        from ray.cluster_utils import Cluster

        assert not ray._private.ray_constants.ENABLE_RAY_CLUSTER, "Ray was imported before it could be configured"
        cluster = Cluster(enable_token_auth=False)
        try:
            # Even with no dashboard and no usage reports, the head's API server asks the metadata addresses of three
            # clouds which one it is in. No setting stops that, and nothing here needs that server.
            with patch.object(Node, "start_api_server"):
                cluster.add_node(num_cpus=0, include_dashboard=False, no_monitor=True, **NODE)
            ray.init(cluster.address, log_to_driver=False)
            for _ in range(nodes):
                cluster.add_node(num_cpus=1, **NODE)
            yield cluster
        finally:
            ray.shutdown()
            cluster.shutdown()
