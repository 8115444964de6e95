"""Reward files, as Harbor's graders write them. What cannot be read is an error, never a silent 0."""

import codecs
import json
import re

from aos_operator.stream.text import one_line

FOLDER = "/logs/verifier"
FILE_NAMES = ("reward.json", "reward.txt")  # the first that exists is used
SIZE_LIMIT = 64 * 1024

_DECIMAL = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")


class RewardError(ValueError):
    pass


def read_reward(name: str, content: bytes) -> float:
    if len(content) > SIZE_LIMIT:
        raise RewardError(f"{name} is larger than {SIZE_LIMIT // 1024} KiB")
    is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = content.decode("utf-16" if is_utf16 else "utf-8-sig", errors="replace").strip()
    if not text:
        raise RewardError(f"{name} is empty")
    reward = _from_json(text) if name.endswith(".json") else _from_text(text)
    if not 0 <= reward <= 1:
        raise RewardError(f"{name} gives {one_line(str(reward), 40)}, which is not from 0 to 1")
    return abs(float(reward))


def _from_text(text: str) -> float:
    if not _DECIMAL.fullmatch(text):
        raise RewardError(f"reward.txt must hold one number such as 0.5, not {one_line(text, 40)!r}")
    return float(text)


def _from_json(text: str) -> float:
    try:
        rewards = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise RewardError(f"reward.json is not JSON: {one_line(str(error), 80)}") from error
    if not isinstance(rewards, dict) or ("reward" not in rewards and len(rewards) != 1):
        raise RewardError('reward.json must be an object with the key "reward", or with only one key')
    reward = rewards["reward"] if "reward" in rewards else next(iter(rewards.values()))
    if not isinstance(reward, int | float):
        raise RewardError("the reward in reward.json must be a number")
    return reward
