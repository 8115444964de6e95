"""Makes untrusted text from agents and graders safe to show in messages and terminals."""

import json
import re

MAX_MESSAGE_CHARS = 400
_MAX_LINE_CHARS = 300
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def one_line(text: str, limit: int = MAX_MESSAGE_CHARS) -> str:
    """Collapses text to one line of at most `limit` characters, and replaces unprintable ones."""
    line = " ".join(text[: 4 * limit].split())
    if not line.isprintable():
        line = "".join(character if character.isprintable() else "\ufffd" for character in line)
    return line if len(line) <= limit else line[: limit - 1] + "…"


def last_line(output: bytes, limit: int = 160) -> str:
    """Returns the last line of a command's output, which usually holds its error."""
    lines = output[-4096:].decode(errors="replace").strip().splitlines()
    return one_line(lines[-1], limit) if lines else ""


def last_lines(output: bytes, count: int) -> list[str]:
    """Returns the end of a command's output, with each line cut short and safe to print."""
    lines = output[-64 * 1024 :].decode(errors="replace").rstrip().split("\n")[-count:]
    return [escape_controls(line.rstrip("\r"))[:_MAX_LINE_CHARS] for line in lines]


def truncation_marker(count: int) -> bytes:
    """Returns the note that replaces `count` dropped bytes in a command's output."""
    return f"\n[{count} bytes left out]\n".encode()


def escape_controls(text: str) -> str:
    """Escapes control characters, so that no terminal acts on them. Newlines and tabs stay."""
    return _CONTROL.sub(lambda it: ascii(it[0])[1:-1], text.replace("\r\n", "\n"))


def decode_text(content: bytes, errors: str = "strict") -> str:
    """Decode a file as UTF-8, or as UTF-16 if it starts with that byte order mark. The mark is dropped."""
    return content.decode(json.detect_encoding(content[:3]), errors)
