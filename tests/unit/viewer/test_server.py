"""Who the viewer's server answers, and with what."""

import http.client
import json
import socket
from threading import Thread

import pytest

from aos_operator import sdk
from aos_operator.sdk.catalog import Catalog
from aos_operator.viewer import launcher, server
from aos_operator.viewer.site import Site
from tests.kubectl import eventually
from tests.stand_ins.talking_run import KEY, talking_run


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return talking_run(tmp_path_factory.mktemp("run"), ids="aA")


@pytest.fixture(scope="module")
def viewer(folder):
    with Catalog([folder], None, sdk.Client()) as catalog, server.listen(Site(catalog), 0) as it:
        Thread(target=it.serve_forever).start()
        yield it
        it.shutdown()


def get(viewer, path, token=None, **headers):
    connection = http.client.HTTPConnection(*viewer.server_address)
    connection.request("GET", f"/{path}?token={viewer.token if token is None else token}", headers=headers)
    response = connection.getresponse()
    response.body = response.read()
    connection.close()
    return response


def test_it_listens_on_loopback_and_starts_at_its_only_run(viewer):
    assert viewer.url == f"http://127.0.0.1:{viewer.server_port}/?token={viewer.token}#/runs/run"
    assert viewer.server_address[0] == "127.0.0.1"


@pytest.mark.parametrize("path", ["", "data/index.json", "data/runs/run/results.json", "nothing"])
@pytest.mark.parametrize("token", ["", "wrong", "%C3%A9"])
def test_a_request_without_the_token_is_refused(viewer, path, token):
    response = get(viewer, path, token)
    assert (response.status, b"Succeeded" in response.body) == (403, False)


@pytest.mark.parametrize(
    ("host", "status"),
    [("localhost:9", 200), ("[::1]:9", 200), ("example.com", 403), ("localhost.example.com", 403), ("", 403)],
)
def test_only_loopbacks_own_names_are_answered(viewer, host, status):
    assert get(viewer, "data/index.json", Host=host).status == status


@pytest.mark.parametrize(
    "path",
    ["viewer/server.py", "data/../run.json", "data/runs/other/overview.json", "data/runs/run/trials/../x"],
)
def test_no_path_leads_to_a_file(viewer, path):
    response = get(viewer, path)
    assert (response.status, json.loads(response.body)["error"][:11]) == (404, "there is no")


def test_artifacts_are_only_downloads_and_hold_no_credential(viewer):
    results = json.loads(get(viewer, "data/runs/run/results.json").body)
    tasks = {
        task: f"{results['trials'][trial][0]}/tasks/{address}"
        for task, address, trial, *_ in results["results"]
    }
    assert tasks["a"].rpartition("/")[2] != tasks["A"].rpartition("/")[2].lower()
    response = get(viewer, f"data/runs/run/trials/{tasks['A']}/artifacts.tar")
    assert [response.headers[it] for it in ("Content-Type", "X-Content-Type-Options")] == [
        "application/octet-stream",
        "nosniff",
    ]
    assert (b"42 ****" in response.body, KEY.encode() in response.body) == (True, False)


def test_a_taken_port_is_an_error_unless_it_is_the_default(viewer, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        monkeypatch.setattr(server, "DEFAULT_PORT", port := taken.getsockname()[1])
        with server.listen(viewer.site, None) as other:
            assert other.server_port != port
        with pytest.raises(sdk.InvalidInputError, match=f"--port: {port} cannot be used"):
            server.listen(viewer.site, port)


def test_the_browser_gets_the_token_from_a_private_file_and_not_from_its_command_line(tmp_path, monkeypatch):
    opened = []
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("DISPLAY", ":0")
    monkeypatch.setattr(launcher.webbrowser, "open", opened.append)
    launcher.open_in_browser("http://127.0.0.1:1/?token=secret")
    (file,) = tmp_path.iterdir()
    assert eventually(lambda: opened, "the browser") == [file.as_uri()]
    assert (file.stat().st_mode & 0o777, "token=secret" in file.read_text()) == (0o600, True)
