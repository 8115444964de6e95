import pytest

from aos_operator.embedded.node.capacity import Capacity
from aos_operator.errors import SetupError


def test_one_node_has_the_whole_host_and_several_divide_it():
    host = Capacity(2000, 900, 90)
    assert host.reserved_for_others(1) == {}
    assert host.reserved_for_others(3) == {"cpu": "1334m", "memory": "600", "ephemeral-storage": "60"}


@pytest.mark.parametrize(("cores", "nodes", "most"), [(2, 0, 4), (2, 5, 4), (64, 9, 8)])
def test_a_number_of_nodes_that_the_host_cannot_have_is_refused(cores, nodes, most):
    host = Capacity(1000 * cores, 1, 1)
    host.check(most)
    with pytest.raises(SetupError, match=f"--nodes is {nodes}. Give 1 to {most}"):
        host.check(nodes)
