import os
from dataclasses import replace

from aos_operator.embedded import lifecycle
from aos_operator.embedded.node.record import Process, Record, Status
from aos_operator.host.home import Home


def test_a_name_with_brackets_does_not_shift_the_fields():
    stat = "7 (a) Z (b) S 1 7 7 0 -1 0 0 0 0 0 0 0 0 0 20 0 1 0 4242 0 0"
    assert Status.parse(stat) == Status("a) Z (b", has_ended=False, parent=1, started=4242)


def test_another_process_with_the_recorded_number_is_not_the_node(tmp_path):
    home, process = Home(tmp_path), Process.find(os.getpid())

    def is_up_with(supervisor):
        Record("172.30.9.6", {}, supervisor).write(home)
        return lifecycle.is_up(home)

    assert is_up_with(process)
    assert not is_up_with(replace(process, started=process.started - 1))
    assert not is_up_with(replace(process, boot="an earlier boot"))


def test_a_damaged_record_means_down(tmp_path):
    home = Home(tmp_path)
    home.node_record.write_text('{"address": ')
    assert not lifecycle.is_up(home)
