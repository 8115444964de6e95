from aos_operator.controller.settings import Settings
from aos_operator.protocol.pod_layout import SUPERVISOR_TOKEN_VARIABLE

LINK = {SUPERVISOR_TOKEN_VARIABLE: "token"}
SETTINGS = Settings.model_validate(
    {
        "namespace": "aos-system",
        "release": "aos-operator",
        "namespaces": [],
        "storePath": "/store",
        "logLevel": "info",
        "sandbox": {
            "defaultImage": "registry.example/sandbox:1",
            "orphanGrace": "1h",
            "pullRetryLimit": "10m",
        },
        "network": {
            "requireEnforcement": False,
            "closedRanges": ["34.118.224.0/20"],
            "dns": {"namespace": "kube-system", "podLabels": {"k8s-app": "kube-dns"}},
        },
        "pullSecrets": [],
        "proctorImage": "operator:1",
        "proctorPullPolicy": "Never",
        "proctorResources": {
            "requests": {"cpu": "100m", "memory": "192Mi"},
            "limits": {"cpu": "500m", "memory": "512Mi"},
        },
        "proctorPerExtraTask": {"cpu": "25m", "memory": "4Mi"},
        "machineClassPrefix": "m",
        "machineClasses": 1,
        "maxSandboxes": 1,
        "retryBackoff": "5s",
        "gpuResource": "gpu",
        "gpusPerPod": 0,
        "gpuType": "",
        "registries": {"allowedHosts": []},
        "git": {
            "scratchPath": "/scratch",
            "allowedHosts": [],
            "maxSize": "1Gi",
            "maxFiles": 1,
            "maxMemory": "1Gi",
            "timeout": "1m",
        },
    }
)
