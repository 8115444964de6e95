"""Runs a stand-in model server in a pod, with its key in a Secret."""

from aos_operator.images.names import OPERATOR_IMAGE

NAME = "model"
PORT = 8000
LABELS = {"app": NAME}
KEY_REF = {"name": NAME, "key": "key"}


def start(kubectl, files, arguments, key, env=(), node=None, cpu="0"):
    """`files` go in /model and the operator's Python gets `arguments`. Returns its origin when it listens."""
    container = {
        "name": NAME,
        "image": OPERATOR_IMAGE,
        "command": ["python", "-B", *arguments],
        "env": [{"name": "MODEL_KEY", "valueFrom": {"secretKeyRef": KEY_REF}}, *env],
        "resources": {"requests": {"cpu": cpu}},
        "volumeMounts": [{"name": NAME, "mountPath": "/model"}],
        "readinessProbe": {"tcpSocket": {"port": PORT}, "periodSeconds": 1},
    }
    pod = {
        "containers": [container],
        "volumes": [{"name": NAME, "configMap": {"name": NAME}}],
        "nodeName": node,
        "automountServiceAccountToken": False,
        "terminationGracePeriodSeconds": 0,
    }
    kubectl("wait", "--for=create", "serviceaccount/default", "--timeout=60s")
    kubectl.apply(
        _object("Secret", stringData={"key": key}), _object("ConfigMap", data=files), _object("Pod", spec=pod)
    )
    kubectl("wait", "--for=condition=Ready", f"pod/{NAME}", "--timeout=180s")
    return f"http://{kubectl.get('pod', NAME)['status']['podIP']}:{PORT}"


def expose(kubectl, port):
    """Puts a Service of the same name before it."""
    kubectl.apply(
        _object("Service", spec={"selector": LABELS, "ports": [{"port": port, "targetPort": PORT}]})
    )
    path = "{.subsets[0].addresses[0].ip}"
    kubectl("wait", "--for=create", f"endpoints/{NAME}", "--timeout=60s")
    kubectl("wait", f"--for=jsonpath={path}", f"endpoints/{NAME}", "--timeout=60s")


def _object(kind, **fields):
    return {"apiVersion": "v1", "kind": kind, "metadata": {"name": NAME, "labels": LABELS}} | fields
