"""Builds the embedded cluster's DNS image, which holds only conda-forge's static CoreDNS."""

import json
import tarfile

from aos_operator.host import conda_forge
from aos_operator.host.commands import Report, remove_tree
from aos_operator.host.home import Home
from aos_operator.images.layout import Layout

_SPEC = "coredns==1.8.4"
_SETTINGS = {"Entrypoint": ["/coredns"], "User": "65532"}


def build(home: Home, report: Report) -> Layout:
    layout = Layout(home.images / "coredns")
    inputs = json.dumps([_SPEC, _SETTINGS])
    if layout.is_built_from(inputs):
        return layout
    report("Building the DNS image from conda-forge's CoreDNS")
    scratch = home.images / "coredns-scratch"
    prefix, rootfs = scratch / "prefix", scratch / "rootfs.tar"
    remove_tree(scratch)
    try:
        with layout.building(inputs):
            conda_forge.install([_SPEC], prefix, downloads=scratch / "downloads", log=home.log("image-dns"))
            with tarfile.open(rootfs, "w") as tar:
                tar.add(prefix / "bin/coredns", "coredns")
            layout.write_single_layer(rootfs, _SETTINGS, made_by=_SPEC)
    finally:
        remove_tree(scratch)
    return layout
