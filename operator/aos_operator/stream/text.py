"""Text from agents and graders, made fit for a one-line message."""

MESSAGE_LIMIT = 400


def one_line(text: str, limit: int = MESSAGE_LIMIT) -> str:
    """Control characters become visible marks, so that no terminal acts on them."""
    folded = " ".join(text[: 4 * limit].split())
    line = "".join(character if character.isprintable() else "\ufffd" for character in folded)
    return line if len(line) <= limit else line[: limit - 1] + "…"


def last_line(output: bytes, limit: int = 160) -> str:
    lines = output[-4096:].decode(errors="replace").strip().splitlines()
    return one_line(lines[-1], limit) if lines else ""
