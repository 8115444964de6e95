"""SeaweedFS as a real S3 server, on loopback or in a pod. It is installed from conda-forge on first use."""

import asyncio
import json
import os
import secrets
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

from aos_operator.host.commands import locked, remove_tree, run_logged, wait_until
from aos_operator.images.names import SANDBOX_IMAGE

VERSION = "4.18"
# In the repository, because a pod can mount what is there.
CACHE = Path(__file__).resolve().parent.parent / ".seaweed"
BUCKET = "aos"
NAME = "seaweed"
_POD_PORTS = {"master": 9333, "volume": 8080, "filer": 8888, "s3": 8333}
_START_SECONDS = 120
# Fails until the server is ready. The filer keeps each bucket as a folder. Once it has a volume, a new master
# stalls writes for 15 s, so the second of two writes is what shows that it has warmed up.
_MAKE_BUCKET = f"""
import socket, sys, urllib.request
filer, s3 = sys.argv[1:]
socket.create_connection(("127.0.0.1", int(s3)), 5).close()
opener = urllib.request.build_opener(urllib.request.ProxyHandler({{}}))
url = f"http://127.0.0.1:{{filer}}/buckets/{BUCKET}/warm-up"
for method, body in (("PUT", b"1"), ("PUT", b"2"), ("DELETE", None)):
    opener.open(urllib.request.Request(url, body, method=method), timeout=50)
"""


def program():
    prefix, downloads = CACHE / VERSION, CACHE / "downloads"
    CACHE.mkdir(exist_ok=True)
    with locked(CACHE / "lock", print):
        if not (prefix / "installed").exists():
            remove_tree(prefix)
            run_logged(
                [sys.executable, "-B", "-P", __file__, prefix, downloads],
                action="Installing SeaweedFS from conda-forge",
                log=CACHE / "install.log",
                fix="Check the network and that 1 GB of disk is free, then try again.",
                timeout=900,
            )
            remove_tree(downloads)
            (prefix / "installed").touch()
    return prefix / "bin/weed"


@contextmanager
def on_loopback(folder):
    """Gives the same as `start_in_pod`. Its data and its log go in `folder`."""
    keys, ports = _new_keys(), _free_ports([*_POD_PORTS, *(f"{it}.grpc" for it in _POD_PORTS)])
    (folder / "s3.json").write_text(_identities(keys))
    command = [program(), *_arguments(folder, folder / "s3.json", ports, "127.0.0.1")]
    make_bucket = [sys.executable, "-c", _MAKE_BUCKET, str(ports["filer"]), str(ports["s3"])]
    with (folder / "log").open("wb") as log:
        # With no variables, since it would make an administrator of any AWS keys among them.
        server = subprocess.Popen(command, cwd=folder, env={}, stdout=log, stderr=log)

    def is_ready():
        assert server.poll() is None, f"SeaweedFS ended; see {log.name}"
        return subprocess.run(make_bucket, capture_output=True, timeout=110).returncode == 0

    try:
        assert wait_until(is_ready, timeout=_START_SECONDS), f"SeaweedFS did not start; see {log.name}"
        yield {"endpoint": f"http://127.0.0.1:{ports['s3']}", "bucket": BUCKET, **keys}
    finally:
        server.kill()
        server.wait()
        for port in ports.values():  # it offers no way to put its gRPC sockets elsewhere
            for path in Path("/tmp").glob(f"seaweedfs-*-{port}.sock"):
                path.unlink(missing_ok=True)


def start_in_pod(kubectl):
    """Gives `endpoint`, `bucket`, `access_key` and `secret_key`, once the bucket can be used."""
    keys = _new_keys()
    make_bucket = ["python3", "-c", _MAKE_BUCKET, str(_POD_PORTS["filer"]), str(_POD_PORTS["s3"])]
    container = {
        "name": NAME,
        "image": SANDBOX_IMAGE,
        "command": ["/program/weed"],
        "args": _arguments("/data", "/keys/s3.json", _POD_PORTS, "0.0.0.0"),
        "volumeMounts": [
            {"name": name, "mountPath": f"/{name}", "readOnly": name != "data"}
            for name in ("program", "keys", "data")
        ],
        "startupProbe": {
            "exec": {"command": make_bucket},
            "periodSeconds": 1,
            "timeoutSeconds": 110,
            "failureThreshold": _START_SECONDS,
        },
    }
    pod = {
        "containers": [container],
        "volumes": [
            {"name": "program", "hostPath": {"path": str(program().parent), "type": "Directory"}},
            {"name": "keys", "secret": {"secretName": NAME}},
            {"name": "data", "emptyDir": {}},
        ],
        "automountServiceAccountToken": False,
        "terminationGracePeriodSeconds": 0,
    }
    common = {"apiVersion": "v1", "metadata": {"name": NAME, "labels": {"app": NAME}}}
    kubectl("wait", "--for=create", "serviceaccount/default", "--timeout=60s")
    kubectl.apply(
        common | {"kind": "Secret", "stringData": {"s3.json": _identities(keys)}},
        common | {"kind": "Pod", "spec": pod},
    )
    kubectl("wait", "--for=condition=Ready", f"pod/{NAME}", "--timeout=180s")
    address = kubectl.get("pod", NAME)["status"]["podIP"]
    return {"endpoint": f"http://{address}:{_POD_PORTS['s3']}", "bucket": BUCKET, **keys}


def _new_keys():
    return {"access_key": secrets.token_hex(10), "secret_key": secrets.token_hex(20)}


def _identities(keys):
    """Not an administrator, for whom a write would make a missing bucket."""
    credentials = [{"accessKey": keys["access_key"], "secretKey": keys["secret_key"]}]
    user = {"name": "operator", "credentials": credentials, "actions": ["Read", "Write", "List"]}
    return json.dumps({"identities": [user]})


def _arguments(data, identities, ports, s3_address):
    flags = {
        "dir": data,
        "ip": "127.0.0.1",
        "ip.bind": "127.0.0.1",
        "master.telemetry": "false",
        "master.volumeSizeLimitMB": 1024,
        "volume.max": 32,
        "volume.minFreeSpace": "100MiB",
        "s3": "true",
        "s3.config": identities,
        "s3.ip.bind": s3_address,
        "s3.port.iceberg": 0,
    }
    for name, port in ports.items():
        server, dot, protocol = name.partition(".")
        flags[f"{server}.port{dot}{protocol}"] = port
    return ["server", *(f"-{name}={value}" for name, value in flags.items())]


def _free_ports(names):
    with ExitStack() as held:
        return {
            it: held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for it in names
        }


async def _install(prefix, downloads):
    import rattler

    records = await rattler.solve(
        ["conda-forge"],
        [f"seaweedfs=={VERSION}"],
        gateway=rattler.Gateway(cache_dir=downloads / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=downloads / "packages", show_progress=False)


if __name__ == "__main__":
    asyncio.run(_install(Path(sys.argv[1]), Path(sys.argv[2])))
    os._exit(0)  # rattler's threads can crash an interpreter that is shutting down
