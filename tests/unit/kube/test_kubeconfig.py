import json

import pytest

from aos_operator.kube.kubeconfig import read_access


def kubeconfig(folder, name, current):
    content = {
        "current-context": current,
        "contexts": [{"name": name, "context": {"cluster": name}}],
        "clusters": [{"name": name, "cluster": {"server": f"https://{name}.invalid"}}],
    }
    (folder / name).write_text(json.dumps(content))
    return str(folder / name)


@pytest.mark.parametrize(
    ("currents", "asked", "chosen"),
    [(("a", "b"), None, "a"), (("a", ""), None, "a"), (("", "b"), None, "b"), (("a", "b"), "b", "b")],
)
def test_the_first_file_to_set_a_current_context_wins(tmp_path, currents, asked, chosen):
    files = [kubeconfig(tmp_path, name, current) for name, current in zip("ab", currents, strict=True)]
    access = read_access(":".join(files), asked)
    assert (access.context, access.configuration.host) == (chosen, f"https://{chosen}.invalid")
