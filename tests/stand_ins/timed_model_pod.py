from pathlib import Path

from tests.stand_ins import server_pod, timed_model

KEY = "sk-the-real-key-0123456789"


def start(kubectl, key=KEY, cpu="0"):
    """Returns spec.model. A turn of five tokens costs exactly one dollar."""
    files = {"server.py": Path(timed_model.__file__).read_text()}
    origin = server_pod.start(kubectl, files, ["/model/server.py"], key, cpu=cpu)
    prices = {"input": 500, "output": 100_000}
    return {
        "name": timed_model.MODEL,
        "url": f"{origin}/v1",
        **({"keySecretRef": server_pod.KEY_REF} if key else {}),
        "prices": prices,
    }
