"""Names the provider behind a model's URL. An agent sees only the gateway's URL, so it cannot tell."""

import re

_HOSTS = {
    "OpenAI": r"([\w-]+\.)?api\.openai\.com",
    "Azure": r"[\w.-]+\.(openai|cognitiveservices)\.azure\.(com|us|cn)",
}


def provider_at(url: str) -> str:
    """Empty for a provider that no adapter treats specially."""
    matches = (name for name, host in _HOSTS.items() if re.match(rf"https?://{host}(:\d+)?(/|$)", url, re.I))
    return next(matches, "")
