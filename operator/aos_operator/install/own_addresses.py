"""Reads a cluster's own public ranges for an operator that has `namespaces`, and so may not read them."""

from urllib.parse import urlencode

from aos_operator.kube.api_server import ApiReader
from aos_operator.planning import cluster_ranges

_API_SERVER = "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices/kubernetes"
_SERVICE_CIDRS = "/apis/networking.k8s.io/v1/servicecidrs"


def read(reader: ApiReader) -> list[cluster_ranges.Range]:
    stated = cluster_ranges.of_endpoint_slice(reader.get(_API_SERVER))
    for service_cidr in reader.get(_SERVICE_CIDRS).get("items", []):
        stated += cluster_ranges.of_service_cidr(service_cidr)
    query = {"limit": str(cluster_ranges.NODES_PER_PAGE)}
    while True:
        page = reader.get(f"/api/v1/nodes?{urlencode(query)}")
        stated += [it for node in page["items"] for it in cluster_ranges.of_node(node)]
        if not page["metadata"].get("continue"):
            return cluster_ranges.public(stated)
        query["continue"] = page["metadata"]["continue"]
