from aos_operator.embedded.node import prometheus

PORTS = [{"name": "metrics", "port": 9090}, {"name": "health", "port": 8080}]


def endpoint(pod, address, **conditions):
    return {"addresses": [address], "targetRef": {"name": pod}, "conditions": conditions}


def found(*slices):
    return [(group["labels"]["pod"], group["targets"]) for group in prometheus.target_groups(list(slices))]


def test_each_replica_is_one_target_ready_or_not():
    leader, standby = endpoint("a", "10.213.0.2", ready=True), endpoint("b", "10.213.0.3", ready=False)
    # A pod is in two slices for a moment when it is moved from one to the other.
    assert found(
        {"ports": PORTS, "endpoints": [standby, leader]}, {"ports": PORTS, "endpoints": [leader]}
    ) == [
        ("a", ["10.213.0.2:9090"]),
        ("b", ["10.213.0.3:9090"]),
    ]


def test_a_pod_that_is_ending_is_no_target():
    assert found({"ports": PORTS, "endpoints": [endpoint("a", "10.213.0.2", terminating=True)]}) == []


def test_a_service_with_no_pods_has_no_targets():
    assert found({"ports": None, "endpoints": None}) == []
