"""What mounting an agent's bundle saves in a pod's start-up. It needs containerd 2.1 on the embedded node.

The baseline is the same image without the label that lets the operator mount it, so that it is copied. The
two take turns, and each pod starts alone.
"""

import sys
import tarfile
import tempfile
from pathlib import Path
from statistics import median

from aos_operator.embedded.node import control
from aos_operator.host.home import Home, user_cache
from aos_operator.images.bundles.build import build
from aos_operator.images.containerd import can_mount_images
from aos_operator.images.layout import Layout
from aos_operator.sdk.embedded import load_images
from aos_operator.stream.events import Prepared
from tests.e2e.bench import Bench
from tests.e2e.node_registry import forget_images
from tests.kubectl import Kubectl
from tests.runs import SMALL, run

COPIED = "localhost/copied-bundle:1"


def load_both(kind):
    bundle = build(kind, None, user_cache(), print)
    with tempfile.TemporaryDirectory() as folder, tarfile.open(bundle.archive) as tar:
        tar.extraction_filter = lambda member, _: member
        tar.extractall(Path(folder, "image"))
        layout = Layout(Path(folder, "image"))
        layout.add_settings({"Labels": {}})
        layout.write_archive(Path(folder, "copied.tar"), COPIED, omit_layers=())
        load_images([bundle.archive, Path(folder, "copied.tar")])
    return bundle.image


def main(kind="mini-swe-agent", rounds=7):
    if not can_mount_images():
        sys.exit("This host's containerd cannot mount images.")
    home, images = Home.default(), {"mounted": load_both(kind), "copied": COPIED}
    bench = Bench(Kubectl(home.kubectl, home.kubeconfig).new_namespace(), home)
    seconds = {how: [] for how in images}
    for number in range(int(rounds)):
        for how, image in images.items():
            stream = {"machine": SMALL, "policies": [{"kind": "Sequential"}], "isolated": {"enabled": False}}
            bench.run(run(name := f"{how}-{number}", agent={"kind": "reference", "image": image}, **stream))
            seconds[how] += [it.start_up for it in bench.events(Prepared, name)]
    for how, values in seconds.items():
        print(f"Start-up, {how}: median {median(values):.1f} s, {min(values):.1f} to {max(values):.1f} s")
    print(f"Copying takes {median(seconds['copied']) / median(seconds['mounted']):.1f} times as long")
    bench.kubectl("delete", "namespace", bench.kubectl.namespace, "--wait=false")
    forget_images(control.find(home), COPIED)


if __name__ == "__main__":
    main(*sys.argv[1:])
