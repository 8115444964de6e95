"""Picks out what can be a credential in a run's variables and set-up script.

Whatever is picked gets masked in results, so ordinary code, paths, versions and models' names must not be.
"""

import re
from collections.abc import Iterator

_SECRET_WORD = re.compile(
    ".*(key|token|secret|password|passwd|passphrase|credential)s?|pass|pwd|pat|creds|auth|authorization|cookie"
)
# The last word of a name such as KEY_FILE or AUTH_MODE, whose value is about a credential but is not one.
_ABOUT = re.compile("file|path|dir|url|name|user|username|env|var|mode|type|method|helper|provider")
_WORD = re.compile("[A-Z]?[a-z]+|[A-Z]+")
# NAME=value, --name value, and "name": "value". The lookahead lets a value hold another assignment.
_ASSIGNMENT = re.compile(
    r"""(?<![\w-])(?:(?P<flag>--[\w-]++)[ ]+|(?P<name>[\w-]++)(?:=|["']?[ ]*[:=][ ]*(?=["'])))"""
    r"""(?='(?P<single>[^']*)'|"(?P<double>(?:[^"\\$`]|\\.)*+)"|"""
    r"""(?P<bare>[^-\s"'$`;&|<>()][^\s"'$`;&|<>()]*+)(?![$`()]))"""
)
_URL_PASSWORD = re.compile(r"://[^\s/:@]*:([^\s/$]+)@")
_BEARER = re.compile(r"\b(?:Bearer|Basic) ((?![a-z]+(?![\w.+/=~-]))[\w.+/=~-]+)")
_PATH = re.compile(r"[~.]*/[a-z0-9_./-]*|[~.]*(/[\w.-]{1,24})+/?")
_PATH_OR_PIN = re.compile(r"(?<![\w+/:.~-])[~.]*/[\w./-]*+(?![+=])|(?:@|sha256:)[0-9a-f]{7,}\b")
_TOKENS = re.compile("[A-Za-z0-9_-]{16,}"), re.compile("[A-Za-z0-9+/]{32,}")
# A part of a name such as Qwen3-235B-A22B-Instruct, manylinux2014_x86_64 or Llama4ForCausalLM.
_PLAIN_PART = re.compile(
    ".{,6}|[0-9]{,10}|[A-Z]{,11}[0-9]?|[a-z]{,15}[0-9]{,4}|(?:[A-Z][a-z]{2,14}[0-9]{,2})+[A-Z]{,3}"
)
_UUID = re.compile("[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
# Masking a value such as true, ollama or 100000 would wreck the text and the JSON around it.
_TOO_COMMON = re.compile(r".{,5}|\D{,7}|[0-9.]{,11}|digest [0-9a-f]{8}")


def find_credentials(text: str, name: str = "") -> set[str]:
    """`text` is a script, or the value of the variable `name`."""
    named = [(name, text.strip()), *_assignments(text)]
    found = {value for its_name, value in named if _names_a_secret(its_name) and not _PATH.fullmatch(value)}
    found.update(_URL_PASSWORD.findall(text), _BEARER.findall(text))
    rest = _PATH_OR_PIN.sub(" ", text)
    found.update(it for pattern in _TOKENS for it in pattern.findall(rest) if _is_token(it))
    return {it for it in found if not _TOO_COMMON.fullmatch(it)}


def _assignments(text: str) -> Iterator[tuple[str, str]]:
    for it in _ASSIGNMENT.finditer(text):
        yield it["flag"] or it["name"], it["single"] or it["double"] or it["bare"] or ""


def _names_a_secret(name: str) -> bool:
    words = [it.lower() for it in _WORD.findall(name)]
    return any(map(_SECRET_WORD.fullmatch, words)) and not _ABOUT.fullmatch(words[-1])


def _is_token(text: str) -> bool:
    is_mixed = any(map(str.isdigit, text)) and any(map(str.isalpha, text))
    is_plain = all(map(_PLAIN_PART.fullmatch, re.split("[-_/+]", text))) and not _UUID.fullmatch(text)
    return is_mixed and not is_plain
