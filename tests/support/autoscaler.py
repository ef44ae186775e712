"""Ray's own autoscaler, whose fake provider starts each node as processes on this machine."""

import json
from pathlib import Path

from ray.autoscaler._private.fake_multi_node.node_provider import FAKE_HEAD_NODE_ID, FAKE_HEAD_NODE_TYPE

from .rays import Ray


class AutoscalingRay(Ray):
    """Not Ray's `AutoscalingCluster`, which ends every Ray on the machine."""

    def __init__(self, version, resources, head_cpus=0):
        """It has a head, and one type of worker node."""
        as_ray_up_sets = {"RAY_CLOUD_INSTANCE_ID": FAKE_HEAD_NODE_ID, "RAY_NODE_TYPE_NAME": FAKE_HEAD_NODE_TYPE}
        super().__init__(
            cpus=head_cpus,
            PYTHONPATH=str(Path(__file__).with_name("ray_plugins")),
            has_token=False,
            RAY_FAKE_CLUSTER="1",
            AUTOSCALER_UPDATE_INTERVAL_S="1",
            RAY_enable_autoscaler_v2=str(version - 1),
            **(as_ray_up_sets if version == 2 else {}),
        )
        resources = resources | {"object_store_memory": 200_000_000}
        config = {
            "cluster_name": "test",
            "max_workers": 4,
            "provider": {
                "type": "external",
                "module": "node_provider.Provider",
                "gcs_address": f"127.0.0.1:{self._port}",
                "head_node_id": FAKE_HEAD_NODE_ID,
                "launch_multiple": version == 2,
                "use_node_id_as_ip": True,
                "disable_node_updaters": True,
                "disable_launch_config_check": True,
            },
            "head_node_type": FAKE_HEAD_NODE_TYPE,
            "available_node_types": {
                FAKE_HEAD_NODE_TYPE: {"resources": {"CPU": head_cpus}, "node_config": {}, "max_workers": 0},
                "worker": {"resources": resources, "node_config": {}, "min_workers": 0, "max_workers": 4},
            },
            "auth": {},
            "upscaling_speed": 1.0,
            "idle_timeout_minutes": 5,
            "file_mounts": {},
            "cluster_synced_files": [],
            **{f"{kind}_commands": [] for kind in ("initialization", "setup", "head_setup", "worker_setup")},
            **{f"{kind}_start_ray_commands": [] for kind in ("head", "worker")},
        }
        (self.folder / "autoscaling.json").write_text(json.dumps(config))

    def start_head(self):
        return super().start_head(f"--autoscaling-config={self.folder / 'autoscaling.json'}")
