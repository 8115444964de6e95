"""Prints pieces of several outputs as `tail` does, with a heading on stderr whenever the source changes."""

import codecs
import json
from collections import defaultdict

import typer

from aos_operator.client.logs import Origin, Piece
from aos_operator.stream.text import escape_controls, one_line


class LogPrinter:
    def __init__(self, *, is_json: bool, is_raw: bool) -> None:
        self._is_json = is_json
        self._is_raw = is_raw
        self._last: Origin | None = None
        self._line_is_open = False
        # A piece can end within a character.
        self._decoders: defaultdict[Origin, codecs.IncrementalDecoder] = defaultdict(
            lambda: codecs.getincrementaldecoder("utf-8")("replace")
        )

    def show(self, piece: Piece) -> None:
        origin, text = piece.origin, self._decoders[piece.origin].decode(piece.content)
        if self._is_json:
            typer.echo(json.dumps(origin._asdict() | {"text": text}))
        else:
            if origin != self._last:
                heading = one_line(f"{origin.source} of {origin.task or 'the stream'} in {origin.trial}")
                again = f", try {origin.retry + 1}" * bool(origin.retry)
                typer.echo("\n" * self._line_is_open + f"==> {heading}{again} <==", err=True)
            typer.echo(piece.content if self._is_raw else escape_controls(text).encode(), nl=False)
        self._last, self._line_is_open = origin, not piece.content.endswith(b"\n")

    def finish(self) -> None:
        if self._last is None:
            typer.echo("Nothing has been printed there. `aosctl explain` says what ran.", err=True)
