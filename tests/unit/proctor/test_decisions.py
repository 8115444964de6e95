import pytest
from hypothesis import given
from hypothesis import strategies as st

from aos_operator.proctor.buffers import BoundedOutput
from aos_operator.proctor.errors import InterruptedTrialError
from aos_operator.proctor.run.readings import interpolate_cpu, is_node_short_of_memory
from aos_operator.proctor.run.sampler import describe_overrun
from aos_operator.proctor.run.set_up import check_pod_limits
from aos_operator.proctor.sandbox.services import service_arguments, start_up_check
from aos_operator.proctor.sandbox.wire import ResourceSample
from aos_operator.stream.terms import Size
from aos_operator.suites.task import Environment, HealthCheck, ImageConfig, Service


@given(st.lists(st.binary(max_size=30)))
def test_output_keeps_both_ends_and_counts_the_rest(chunks):
    output, whole = BoundedOutput(bytes_at_each_end=10), b"".join(chunks)
    for chunk in chunks:
        output.add(chunk)
    cut = whole[:10] + b"\n[%d bytes left out]\n" % (len(whole) - 20) + whole[-10:]
    assert output.content() == (whole if len(whole) <= 20 else cut)


def test_an_overrun_is_a_sample_over_the_machine_or_a_spike_that_was_killed():
    assert describe_overrun(ResourceSample(0, 100, 0), 100) is None
    assert describe_overrun(ResourceSample(0, 101, 0), 100)
    assert describe_overrun(ResourceSample(0, 1, 1), 100)


@pytest.mark.parametrize(
    ("has_reached_limit", "node_free", "expected"),
    [(False, 50, True), (False, 70, False), (True, 50, False), (False, 0, False)],
)
def test_the_node_is_short_if_it_could_not_fill_the_sandboxs_limit(has_reached_limit, node_free, expected):
    assert is_node_short_of_memory(ResourceSample(0, 40, 0, has_reached_limit, 100, node_free)) is expected


@pytest.mark.parametrize(("moment", "cpu"), [(0, 1), (10, 1), (11, 2), (12, 3), (20, 3)])
def test_a_late_reading_is_put_back_to_the_moment_of_the_others(moment, cpu):
    earlier, later = ResourceSample(1, 0, 0, taken_at=10), ResourceSample(3, 0, 0, taken_at=12)
    assert interpolate_cpu(earlier, later, moment) == cpu


@pytest.mark.parametrize(
    ("limit_bytes", "millicores", "missing"),
    [(2**63 - 4096, 500, "memory"), (0, 500, "memory"), (10**9, 0, "CPU"), (10**9, 100, "CPU")],
)
def test_a_container_that_lacks_its_pods_limits_is_refused(limit_bytes, millicores, missing):
    limits = Size(500, 10**9)
    check_pod_limits(ResourceSample(0, 0, 0, limit_bytes=10**9 // 4096 * 4096, limit_millicores=500), limits)
    with pytest.raises(InterruptedTrialError, match=f"does not apply the pod's {missing} limit"):
        check_pod_limits(
            ResourceSample(0, 0, 0, limit_bytes=limit_bytes, limit_millicores=millicores), limits
        )


IMAGE = Environment(image_config=ImageConfig(("start",), command=("usual",), health_check=HealthCheck("own")))


@pytest.mark.parametrize(
    ("entrypoint", "command", "expected"),
    [
        (None, None, "start usual"),
        (None, ("other",), "start other"),
        (None, (), "start"),
        (("mine",), None, "mine"),
        ((), ("other",), "other"),
    ],
)
def test_a_services_command_line_is_made_as_in_docker(entrypoint, command, expected):
    assert " ".join(service_arguments(Service("s", IMAGE, entrypoint, command))) == expected


def test_a_service_has_its_images_health_check_and_at_least_dockers_time():
    assert start_up_check(Service("s", IMAGE)).command == "own"
    assert start_up_check(Service("s", IMAGE, ignores_image_health_check=True)) is None
    slow = Environment(health_check=HealthCheck("given", interval=30, retries=10, start_period=60))
    assert start_up_check(Service("s", slow)).start_period == 360
