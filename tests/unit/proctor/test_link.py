"""The proctor's end of the link, over a socket pair."""

import asyncio
import socket

import msgspec
import pytest

from aos_operator.proctor.link.assignment import Assignment
from aos_operator.proctor.link.journal import PodJournal
from aos_operator.proctor.link.server import LinkServer
from aos_operator.protocol import messages as m
from aos_operator.protocol.credentials import PodCredentials
from aos_operator.protocol.messages import LINK_ERRORS, frame, receive, tls_context
from aos_operator.stream.events import Released

POD = PodCredentials(b"secret", "team", "pod")
DECODER = msgspec.json.Decoder(m.ToOperator)


def context_from(credentials, folder, *, server, trusting=m.PEER_VARIABLE):
    environment = credentials.proctor_environment()
    (folder / "identity").write_text(environment[m.IDENTITY_VARIABLE])
    return tls_context(server=server, identity=folder / "identity", peer_certificate=environment[trusting])


def follow(proctor_context, operator_context, folder, cursor=0):
    """The tasks in the events that an operator is sent."""

    async def converse():
        journal = PodJournal(folder / "journal")
        for task in "abc":
            journal.add(Released(at=0, task=task))
        ours, theirs = socket.socketpair()
        server = LinkServer(proctor_context, Assignment(), journal, folder)
        server.accept(theirs)
        reader, writer = await asyncio.open_connection(sock=ours, ssl=operator_context, server_hostname="")
        try:
            writer.write(frame(m.Follow(cursor)))
            assert await receive(reader, DECODER) == m.Hello(m.PROTOCOL, [], begun=False)
            return [(await receive(reader, DECODER)).event.task for _ in range(3 - cursor)]
        finally:
            writer.transport.abort()

    return asyncio.run(converse())


def test_a_restarted_operator_derives_the_same_keys_and_resumes_from_its_cursor(tmp_path):
    restarted = PodCredentials(b"secret", "team", "pod")
    assert follow(context_from(POD, tmp_path, server=True), restarted.operator_context(), tmp_path, 1) == [
        "b",
        "c",
    ]


@pytest.mark.parametrize(
    "other",
    [PodCredentials(b"secret", "team", "other"), PodCredentials(b"guess", "team", "pod")],
    ids=["pod", "secret"],
)
def test_the_operator_rejects_a_proctor_with_other_keys(tmp_path, other):
    with pytest.raises(LINK_ERRORS, match="certificate verify failed"):
        follow(context_from(other, tmp_path, server=True), POD.operator_context(), tmp_path)


def test_reading_the_pods_spec_does_not_let_one_speak_as_the_operator(tmp_path):
    from_the_spec = context_from(POD, tmp_path, server=False, trusting=m.IDENTITY_VARIABLE)
    with pytest.raises(LINK_ERRORS):
        follow(context_from(POD, tmp_path, server=True), from_the_spec, tmp_path)
