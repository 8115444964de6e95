"""Stands in for the scheduler, the kubelet and the proctors, on a control plane that runs no pods:

    python -m tests.stand_ins.node KUBECONFIG FOLDER SECONDS ADDRESS

The link, the journal and the queue are the proctor's own. Each task takes SECONDS and earns `reward_of` it.
Pods get the addresses from ADDRESS up. A line is printed whenever the operator connects to a pod.
"""

import asyncio
import itertools
import json
import socket
import sys
import zlib
from ipaddress import ip_address
from pathlib import Path

from kubernetes.aio.config import new_client_from_config
from prometheus_client import CollectorRegistry

from aos_operator.controller.kube.client import Kube
from aos_operator.controller.kube.objects import PODS, Kind, key_of, uid_of
from aos_operator.controller.metrics.operator import OperatorMetrics
from aos_operator.proctor.link.assignment import Assignment
from aos_operator.proctor.link.journal import PodJournal
from aos_operator.proctor.link.server import LinkServer
from aos_operator.proctor.run.live_queue import LiveQueue
from aos_operator.protocol import messages as m
from aos_operator.protocol.messages import tls_context
from aos_operator.stream import events as e
from aos_operator.stream.terms import SAMPLE_PERIOD, Grade, Outcome
from aos_operator.timing import first_of

NAME = "stand-in"
BINDINGS = Kind("", "v1", "bindings")


def reward_of(task):
    return zlib.crc32(task.encode()) % 5 / 4


async def conduct(journal, assignment, seconds):
    journal.add(e.SandboxReady(at=0, readings="cgroup-v2"))
    settings, clock = await assignment.wait_for_begin()
    clock.restart()
    journal.add(e.Prepared(at=0))
    journal.add(e.ClockStarted(at=0, unix_time=clock.unix_origin))
    queue = LiveQueue(journal, assignment, settings, clock)

    def end(task):
        queue.report(e.Ended(at=clock.now(), task=task, outcome=Outcome.COMPLETED, message=""))

    def start(offer):
        queue.report(e.Started(at=clock.now(), task=offer.task))
        asyncio.get_running_loop().call_later(seconds, end, offer.task)

    async def sample():
        while True:
            journal.add(e.Sampled(at=clock.now(), cpu_seconds=clock.now() / 10, memory_bytes=2**24))
            await asyncio.sleep(SAMPLE_PERIOD)

    queue.on_admitted = start
    await first_of(queue.run_until_closed(), sample())
    for offer in queue.end_unfinished_tasks():
        journal.add(e.GradingStarted(at=clock.now(), task=offer.task))
        journal.add(
            e.Graded(at=clock.now(), task=offer.task, grade=Grade.GRADED, reward=reward_of(offer.task))
        )
    journal.add(e.PodFinished(at=clock.now()))


async def run_pod(kube, pod, address, folder, seconds):
    folder.mkdir()
    env = {it["name"]: it.get("value") for it in pod["spec"]["containers"][0]["env"]}
    (folder / "identity").write_text(env[m.IDENTITY_VARIABLE])
    context = tls_context(server=True, identity=folder / "identity", peer_certificate=env[m.PEER_VARIABLE])
    journal, assignment = PodJournal(folder / "journal"), Assignment()
    server = LinkServer(context, assignment, journal, folder)
    with socket.create_server((address, m.PORT)) as listener:
        listener.setblocking(False)
        await kube.create(BINDINGS, {"metadata": key_of(pod)._asdict(), "target": {"name": NAME}})
        running = [
            {"name": it["name"], "image": it["image"], "imageID": "", "ready": True, "restartCount": 0}
            | {"state": {"running": {}}}
            for it in pod["spec"]["containers"]
        ]
        await kube.patch_status(
            PODS, key_of(pod), {"phase": "Running", "podIP": address, "containerStatuses": running}
        )
        async with asyncio.TaskGroup() as group:
            group.create_task(conduct(journal, assignment, seconds))
            while True:
                connection, _ = await asyncio.get_running_loop().sock_accept(listener)
                server.accept(connection)
                print(key_of(pod).name, flush=True)


async def pod_events(client, namespace=None):
    """The server ends a watch that falls behind. The next one begins with every pod as ADDED."""
    request = await client.param_serialize("GET", PODS.path(namespace), query_params=[("watch", "true")])
    while True:
        response = await client.call_api(*request, _request_timeout=3600)
        async for line in response.response.content:
            yield json.loads(line)


async def main(kubeconfig, folder, seconds, first_address):
    async with await new_client_from_config(kubeconfig) as client, asyncio.TaskGroup() as group:
        kube, pods, numbers = Kube(client, OperatorMetrics(CollectorRegistry())), {}, itertools.count()
        async for event in pod_events(client):
            pod = event["object"]
            if event["type"] == "ADDED" and uid_of(pod) not in pods:
                address, own = str(ip_address(first_address) + next(numbers)), Path(folder, uid_of(pod))
                pods[uid_of(pod)] = group.create_task(run_pod(kube, pod, address, own, float(seconds)))
            elif event["type"] == "DELETED":
                pods.pop(uid_of(pod)).cancel()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
