"""Tells the operator's store the configurations of the embedded node's images."""

from urllib.parse import quote

from aos_operator.client.cluster import Cluster
from aos_operator.client.operator_pod import OPERATOR_SELECTOR
from aos_operator.client.store import open_store
from aos_operator.embedded.node.control import Node, connect_as_admin
from aos_operator.host.commands import Report
from aos_operator.kube.errors import ClusterError


def record_node_images(node: Node, report: Report) -> None:
    """Needs root. With no operator it does nothing: `cluster up` calls it again after installing one."""
    records = node.image_store().records()
    try:
        if not node.reader().items(f"/apis/apps/v1/deployments?labelSelector={quote(OPERATOR_SELECTOR)}"):
            return
        with open_store(Cluster(connect_as_admin(node.home, node.endpoints), "default")) as store:
            store.save_images(records.values(), store.known_images(list(records)))
    except ClusterError as error:
        report(
            f"warning: the operator was not told the images' ENTRYPOINT and USER: {error}\n"
            "To try again, run: aosctl cluster up"
        )
