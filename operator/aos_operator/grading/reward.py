"""Reward files, as Harbor's graders write them. What cannot be read is an error, never a silent 0."""

import codecs
import json
import re
from typing import Any

from aos_operator.stream.text import one_line

REWARD_FILE_NAMES = ("reward.json", "reward.txt")  # the first that exists is used
MAX_REWARD_FILE_BYTES = 64 * 1024
_MOST_KEYS_KEPT = 64

_DECIMAL = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")


class RewardError(ValueError):
    pass


def read_rewards(name: str, content: bytes, key: str | None = None) -> tuple[float, dict[str, float]]:
    """The reward, and all the numbers in the file. `key` picks among those of reward.json."""
    if len(content) > MAX_REWARD_FILE_BYTES:
        raise RewardError(f"{name} is larger than {MAX_REWARD_FILE_BYTES // 1024} KiB")
    is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = content.decode("utf-16" if is_utf16 else "utf-8-sig", errors="replace").strip()
    if not text:
        raise RewardError(f"{name} is empty")
    is_json = name.endswith(".json")
    values = _from_json(text) if is_json else {"reward": _from_text(text)}
    reward = _pick(values, key if is_json else None)
    if not 0 <= reward <= 1:
        raise RewardError(f"{name} gives {one_line(str(reward), 40)}, which is not from 0 to 1")
    numbers = [(name, it) for name, it in values.items() if isinstance(it, int | float) and abs(it) < 1e300]
    return abs(float(reward)), {one_line(name, 200): float(it) for name, it in numbers[:_MOST_KEYS_KEPT]}


def _from_text(text: str) -> float:
    if not _DECIMAL.fullmatch(text):
        raise RewardError(f"reward.txt must hold one number such as 0.5, not {one_line(text, 40)!r}")
    return float(text)


def _from_json(text: str) -> dict[str, Any]:
    try:
        rewards = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise RewardError(f"reward.json is not JSON: {one_line(str(error), 80)}") from error
    if not isinstance(rewards, dict) or not rewards:
        raise RewardError('reward.json must be an object such as {"reward": 0.5}')
    return rewards


def _pick(values: dict[str, Any], key: str | None) -> float:
    name = key or (next(iter(values)) if len(values) == 1 else "reward")
    if name not in values:
        keys = one_line(", ".join(values), 120)
        raise RewardError(f"reward.json has no key {name!r}; set grading.rewardKey to one of {keys}")
    if not isinstance(reward := values[name], int | float):
        raise RewardError("the reward in reward.json must be a number")
    return reward
