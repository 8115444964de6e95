"""A model behind a proxy and a private CA, on real pods. The model and the agent are scripted."""

from pathlib import Path

import pytest

from aos_operator.embedded.credentials import Identity
from aos_operator.sdk.embedded import cluster_up
from aos_operator.stream.events import Turn
from tests.e2e.test_model import stream
from tests.stand_ins import connect_proxy, server_pod, timed_model
from tests.stand_ins.company_network import HOST
from tests.stand_ins.timed_model_pod import KEY

PASSWORD = "the-proxys-password"
SERVE = f"""
import os, ssl, threading
import connect_proxy, timed_model
model = timed_model.Server(("127.0.0.1", 0), os.environ["MODEL_KEY"])
tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain("/model/server.pem")
model.socket = tls.wrap_socket(model.socket, server_side=True)
threading.Thread(target=model.serve_forever).start()
open_proxy = connect_proxy.server(("", 8001), model.server_port)
threading.Thread(target=open_proxy.serve_forever).start()
connect_proxy.server(("", 8000), model.server_port, "me:{PASSWORD}").serve_forever()
"""


@pytest.mark.alone
def test_a_model_is_reached_through_a_proxy_that_the_agent_cannot_use(bench):
    authority = Identity.authority("a company's CA")
    identity = authority.issue("server", hosts=[HOST])
    files = {Path(it.__file__).name: Path(it.__file__).read_text() for it in (connect_proxy, timed_model)}
    files |= {"serve.py": SERVE, "server.pem": (identity.key_pem + identity.certificate_pem).decode()}
    url = server_pod.start(bench.kubectl, files, ["/model/serve.py"], KEY)
    login = {"username": "me", "password": PASSWORD}
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "proxy"}, "stringData": login}
    model = {"name": timed_model.MODEL, "url": f"https://{HOST}/v1", "keySecretRef": server_pod.KEY_REF}

    def install(proxy_url):
        proxy = {"url": proxy_url, "credentialsSecret": "proxy"}
        network = {"proxy": proxy, "caBundle": authority.certificate_pem.decode()}
        bench.reconfigure({"network": network}, "--reuse-values")

    # The agent's own variables name the proxy too, which must not capture its calls to the gateway.
    script = f"""
from urllib.request import urlopen
urlopen(os.environ["AOS_MODEL_URL"] + "/chat/completions", b'{{"model": "{timed_model.MODEL}"}}').read()
solve()
direct = http.client.HTTPConnection({url.removeprefix("http://")!r})
direct.request("CONNECT", "{HOST}:443")
print(direct.getresponse().status, any("the-proxys" in it for it in os.environ.values()))
"""
    manifest = stream(model, script, network={"mode": "ModelOnly"}, retries=0)
    manifest["spec"]["agent"]["env"] = {"http_proxy": url}
    for kubectl in (bench.kubectl, bench.system):
        kubectl.apply(secret)
    try:
        install(url)
        bench.run(manifest)
        assert (bench.outcomes(), bench.output("a")) == ({"a": ("Completed", 1)}, b"407 False\n")
        assert [it.status for it in bench.events(Turn)] == [200]
        seen = [
            bench.kubectl("get", "aos,events", "-o", "json"),
            bench.system("get", "pods", "-o", "json"),
            bench.system("logs", "deployment/aos-operator"),
        ]
        assert not any(PASSWORD in text for text in seen)

        install(url.replace(":8000", ":8001"))
        bench.kubectl.apply(manifest | {"metadata": {"name": "open"}})
        status = bench.ended("open")
        assert status["phase"] == "Failed"
        assert "serves this pod without credentials" in status["message"]
    finally:
        cluster_up()
        bench.system("delete", "secret", "proxy")
