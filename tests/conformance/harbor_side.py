"""Runs the tasks through Harbor's oracle, on its Kubernetes back end, ack."""

import json
import os
import subprocess
import sys

from tests.conformance.building import build_images
from tests.conformance.case import ERROR, NO_REWARD, UNHEALTHY, Observed
from tests.conformance.writing import write_case
from tests.runs import ROOT

# ack does not make the first, and makes the second as the agent's user, who may not be allowed to.
OPEN_FOLDERS = {"artifacts": "/logs/artifacts", "solution": "/solution"}
# Each of these makes ack's pod more like the container that the Docker back end starts.
LIKE_DOCKER = {
    "containers": [
        {
            "command": None,
            "args": ["sh", "-c", "sleep infinity"],
            "securityContext": {"privileged": False, "runAsUser": None},
            "volumeMounts": [{"name": name, "mountPath": path} for name, path in OPEN_FOLDERS.items()],
            "imagePullPolicy": "Never",
            "resources": {"requests": {"cpu": "50m", "memory": "64Mi", "ephemeral-storage": "64Mi"}},
        }
    ],
    "volumes": [{"name": name, "emptyDir": {}} for name in OPEN_FOLDERS],
    "automountServiceAccountToken": False,
}
RESULT_OF_EXCEPTION = {
    "HealthcheckError": UNHEALTHY,
    "RewardFileEmptyError": NO_REWARD,
    "RewardFileNotFoundError": NO_REWARD,
    "VerifierOutputParseError": NO_REWARD,
    "VerifierTimeoutError": NO_REWARD,
}


def run_cases(cases, bench, folder, at_once):
    built = build_images(cases, folder / "images", for_ack=True)
    for case in cases:
        write_case(case, folder / "tasks", built, for_ack=True)
    settings = {
        "namespace": bench.kubectl.namespace,
        "kubeconfig": bench.home.kubeconfig,
        "skip_image_check": "true",
        "pod_overrides": json.dumps({"spec": LIKE_DOCKER}),
    }
    command = [os.environ.get("HARBOR", ROOT / ".harbor/bin/harbor"), "run", "-p", "tasks", "-y", "-q"]
    command += ["--override-cpus", "1"]  # ack takes only whole cores, and LIKE_DOCKER requests less
    command += [
        "-a",
        "oracle",
        "-e",
        "ack",
        "-n",
        str(at_once),
        *(f"--ek={k}={v}" for k, v in settings.items()),
    ]
    quiet = {"HARBOR_TELEMETRY": "off", "LITELLM_LOCAL_MODEL_COST_MAP": "True", "HOME": str(folder)}
    done = subprocess.run(
        command, cwd=folder, env=os.environ | quiet, capture_output=True, text=True, timeout=3600
    )
    # It exits 0 even if its trials fail.
    if done.returncode != 0:
        sys.exit(f"Harbor failed:\n{(done.stdout + done.stderr)[-2000:]}")
    trials = [json.loads(it.read_text()) for it in folder.glob("jobs/*/*/result.json")]
    return {trial["task_name"]: observe(trial) for trial in trials}


def observe(trial):
    """Reads a trial's result.json. The last exception is the one that ended the trial."""
    errors = [it["exception_info"] for it in (*(trial["step_results"] or ()), trial) if it["exception_info"]]
    detail = "; ".join(f"{it['exception_type']}: {it['exception_message']}" for it in errors)
    if rewards := (trial["verifier_result"] or {}).get("rewards"):
        return Observed(rewards.get("reward", next(iter(rewards.values()))), detail)
    return Observed(RESULT_OF_EXCEPTION.get(errors[-1]["exception_type"], ERROR) if errors else ERROR, detail)
