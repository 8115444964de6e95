"""Records what this version promises, under tests/release/VERSION: python -m tests.release.record

It needs the embedded cluster. The agent and the model are scripted stand-ins. Never edit what it wrote.
"""

import shutil
from pathlib import Path

import msgspec

from aos_operator import __version__
from aos_operator.host.home import Home
from aos_operator.store import layout
from aos_operator.suites.suite import Suite
from tests.e2e.bench import Bench
from tests.kubectl import Kubectl
from tests.release.names import public_names
from tests.runs import run, task, workload
from tests.stand_ins import timed_model_pod
from tests.stand_ins.scripted_agent import with_script

SCRIPT = "ask(); ask(); print('thought'); open('answer', 'w').write('42')"


def a_little_of_everything(model):
    checked = {"name": "answer", "number": {"path": "answer", "expected": 42}}
    return run(
        tasks=[
            task("right", test=None, checks=[checked]),
            task("half", test="echo 0.5 > /logs/verifier/reward.txt; echo partly"),
        ],
        agent=with_script(SCRIPT),
        model=model,
        machine={"sharing": "Container", "cpu": "500m", "memory": "256Mi"},
        workloads=[workload({"right": "0s", "half": "100ms"})],
        policies=[{"kind": "Sequential"}, {"kind": "Adaptive"}],
        parallelism=2,
    )


def copy_from_store(bench, digest, to):
    suite = msgspec.json.decode((bench.home.store / layout.suite(digest)).read_bytes(), type=Suite)
    for key in (layout.suite(digest), *(layout.blob(it.digest) for it in suite.files())):
        (to / key).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(bench.home.store / key, to / key)
    folder = bench.store_keys().folder
    shutil.copytree(bench.home.store / folder, to / folder)


def main():
    home, folder = Home.default(), Path(__file__).with_name(__version__)
    folder.mkdir()
    bench = Bench(Kubectl(home.kubectl, home.kubeconfig).new_namespace(), home)
    status = bench.run(a_little_of_everything(timed_model_pod.start(bench.kubectl)))
    copy_from_store(bench, status["suiteDigest"], folder / "store")
    assert bench.aosctl("fetch", "run", "--to", folder / "fetched").returncode == 0
    (folder / "report.json").write_text(bench.aosctl("report", "run", "--output", "json").stdout)
    (folder / "names.txt").write_text("".join(f"{it}\n" for it in sorted(public_names())))
    bench.kubectl("delete", "namespace", bench.kubectl.namespace, "--wait=false")


if __name__ == "__main__":
    main()
