"""Run by Ray's autoscaler: its fake provider, for node types that state their memory too, as on AWS and KubeRay."""

from functools import partial
from unittest.mock import patch

from ray._private import parameter
from ray.autoscaler._private.fake_multi_node.node_provider import FakeMultiNodeProvider


class Provider(FakeMultiNodeProvider):
    def create_node_with_resources_and_labels(self, node_config, tags, count, resources, labels):
        others = {name: amount for name, amount in resources.items() if name != "memory"}
        with patch.object(parameter, "RayParams", partial(parameter.RayParams, memory=resources.get("memory"))):
            return super().create_node_with_resources_and_labels(node_config, tags, count, others, labels)
