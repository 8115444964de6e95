"""Parses YAML and JSON files as kubectl does, and records each field's line for error messages.

Run files, checks.yaml and the simulator's profiles are all read here. Where kubectl would silently lose some
of what was written, the file is rejected instead: a key given twice, an unknown tag, or invalid UTF-8.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import yaml
from yaml.composer import Composer
from yaml.reader import ReaderError

from aos_operator.api.problems import InvalidInputError, Problem, invisible_character_hint, syntax_error_hint
from aos_operator.stream.text import decode_text

# Aliases can make a small file expand to an enormous one. These limits apply to a whole file.
_MAX_VALUES = 1_000_000
_MAX_ADDED_CHARACTERS = 32 * 2**20
_MAX_DEPTH = 50

_INT, _FLOAT, _BOOL, _STR, _MERGE, _NULL = (
    f"tag:yaml.org,2002:{name}" for name in ("int", "float", "bool", "str", "merge", "null")
)
_JSON_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*+"|[][{}]|[^][{}\s,:"]+')
_JSON_WHITESPACE = re.compile(r"[ \t\r\n]*")
# Joining files with `cat` leaves a byte order mark at the start of each later document.
_BOM_AFTER_SEPARATOR = re.compile(r"^(---.*\n)\ufeff", re.MULTILINE)


class _Loader(Composer, yaml.CSafeLoader):
    """Scans with libyaml, of which kubectl's parser is a port, so that both accept the same syntax.

    Nodes are composed in Python, because the C composer would overflow the stack on deep nesting.
    """

    def __init__(self, text: str) -> None:
        yaml.CSafeLoader.__init__(self, text)
        Composer.__init__(self)

    def compose_node(self, parent: yaml.Node | None, index: yaml.Node | int | None) -> yaml.Node:
        # YAML lets a later anchor reuse a name, but PyYAML rejects that.
        event = self.peek_event()
        if isinstance(event, yaml.ScalarEvent | yaml.CollectionStartEvent) and event.anchor:
            self.anchors.pop(event.anchor, None)
        return super().compose_node(parent, index)


# Unlike PyYAML, kubectl reads y and n as booleans and 1e-6 and 0o17 as numbers, and leaves dates as text.
# A number that is too large for a float, such as the commit 1234e567, also stays text.
_WITH_EXPONENT = re.compile(r"^[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)[eE](-[0-9]+|\+?[0-2]?[0-9]{1,2})$")
_Loader.add_implicit_resolver(_FLOAT, _WITH_EXPONENT, list("-+.0123456789"))
_Loader.add_implicit_resolver(_FLOAT, re.compile(r"^[-+]\.[0-9]+$"), list("-+"))
_Loader.add_implicit_resolver(_INT, re.compile("^0o[0-7]+$"), ["0"])
_Loader.add_implicit_resolver(_BOOL, re.compile("^[yYnN]$"), list("yYnN"))
_Loader.bool_values = {**yaml.SafeLoader.bool_values, "y": True, "n": False}
for _tag in ("timestamp", "value"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", lambda _, node: node.value)


@dataclass
class Document:
    """One object in a file."""

    content: Any = None
    lines: dict[str, int] = field(default_factory=dict)  # by field path, such as spec.policies[0].kind

    def line_of(self, path: str) -> int:
        """Return the field's line or, if the field is absent, the line of its nearest parent."""
        while path not in self.lines:
            path = path[: max(path.rfind("."), path.rfind("["), 0)]
        return self.lines[path]


def parse_documents(data: bytes, *, keeps_text: bool = False) -> list[Document]:
    """Return the file's objects. Each item of a Kubernetes List becomes a document of its own.

    With `keeps_text`, every value but null stays text, in which True is written true.
    """
    try:
        text = _BOM_AFTER_SEPARATOR.sub(r"\1", decode_text(data))
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise _error_at(line, "is not UTF-8; save the file as UTF-8") from error
    loader = _Loader(text)
    builder = _DocumentBuilder(loader, text, keeps_text)
    try:
        roots = _json_nodes(text, loader) if _is_json(text) else _yaml_nodes(loader)
        documents = [builder.build(node) for root in roots for node in _flatten_list(root)]
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, text) from error
    except ReaderError as error:
        line = text.encode().count(b"\n", 0, error.position) + 1
        message = f"not valid YAML: it holds the control character U+{error.character:04X}; delete it"
        raise _error_at(line, message) from error
    except RecursionError as error:
        raise InvalidInputError([Problem("", "not valid YAML: it is nested too deeply")]) from error
    return [document for document in documents if document.content is not None]


def _yaml_nodes(loader: _Loader) -> Iterator[yaml.Node]:
    while loader.check_node():
        node = loader.get_node()
        assert node is not None
        yield node


def _is_json(text: str) -> bool:
    """Whether the text is one or more JSON objects in a row. kubectl reads anything else as YAML."""
    decoder, position = json.JSONDecoder(), 0
    while (space := _JSON_WHITESPACE.match(text, position)) and text.startswith("{", space.end()):
        try:
            _, position = decoder.raw_decode(text, space.end())
        except ValueError:
            return False
    return not text[position:].strip()


def _json_nodes(text: str, loader: _Loader) -> list[yaml.Node]:
    """Turn valid JSON into YAML nodes.

    The json module does not report lines, and YAML rejects some JSON, such as an escaped emoji.
    """
    roots: list[yaml.Node] = []
    open_lists = [roots]
    line = position = 0
    for match in _JSON_TOKEN.finditer(text):
        line, position = line + text.count("\n", position, match.start()), match.start()
        token, mark = match[0], yaml.Mark("", position, line, 0, None, 0)
        if token in ("{", "["):
            node = (yaml.MappingNode if token == "{" else yaml.SequenceNode)("", [], mark)
            open_lists[-1].append(node)
            open_lists.append(node.value)
        elif token in ("}", "]"):
            items = open_lists.pop()
            if token == "}":
                open_lists[-1][-1].value = list(zip(items[::2], items[1::2], strict=True))
        elif token.startswith('"'):
            # As in kubectl, half of a surrogate pair becomes U+FFFD.
            value = json.loads(token).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
            open_lists[-1].append(yaml.ScalarNode(_STR, value, mark))
        else:
            tag = loader.resolve(yaml.ScalarNode, token, (True, False))  # type: ignore[no-untyped-call]
            open_lists[-1].append(yaml.ScalarNode(tag, token, mark))
    return roots


def _flatten_list(node: yaml.Node) -> list[yaml.Node]:
    """Return the items of a List, which is how `kubectl get` prints several objects, or else the node."""
    if isinstance(node, yaml.MappingNode):
        fields = {key.value: value for key, value in node.value if isinstance(key, yaml.ScalarNode)}
        kind, items = fields.get("kind"), fields.get("items")
        is_list = isinstance(kind, yaml.ScalarNode) and kind.value.endswith("List")
        if is_list and isinstance(items, yaml.SequenceNode):
            return list(items.value)
    return [node]


class _DocumentBuilder:
    """Turns one file's nodes into Python values, within the limits on how far aliases may expand."""

    def __init__(self, loader: _Loader, text: str, keeps_text: bool) -> None:
        self._loader = loader
        self._keeps_text = keeps_text
        self._text = text
        self._lines: dict[str, int] = {}
        self._values_left = _MAX_VALUES
        self._characters_left = len(text) + _MAX_ADDED_CHARACTERS

    def build(self, root: yaml.Node) -> Document:
        self._lines = {}
        return Document(self._value(root, "", 0), self._lines)

    def _value(self, node: yaml.Node, path: str, depth: int) -> Any:
        line = self._lines.setdefault(path, node.start_mark.line + 1)
        self._values_left -= 1
        self._characters_left -= len(path) + len(node.value)
        if min(self._values_left, self._characters_left) < 0 or depth > _MAX_DEPTH:
            raise _error_at(line, "is nested too deeply, or its aliases expand too far")
        if isinstance(node, yaml.SequenceNode):
            return [self._value(item, f"{path}[{index}]", depth + 1) for index, item in enumerate(node.value)]
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, path, depth)
        try:
            return self._scalar(node)
        except (ValueError, KeyError, IndexError) as error:
            raise _error_at(line, f"{path} cannot be read as written; put it in quotes") from error

    def _scalar(self, node: yaml.Node) -> Any:
        if self._keeps_text:
            is_boolean = node.tag == _BOOL and node.value.lower() in ("true", "false")
            return None if node.tag == _NULL else node.value.lower() if is_boolean else node.value
        if node.tag in (_INT, _FLOAT) and ":" in node.value:
            return node.value  # PyYAML would read 12:30 as a number in base 60
        value = self._loader.construct_object(node)
        if isinstance(value, float) and value.is_integer() and abs(value) < 2**63:
            return int(value)  # kubectl sends 2.0 and 1e9 as whole numbers
        return value.decode() if isinstance(value, bytes) else value  # bytes come from !!binary

    def _mapping(self, node: yaml.MappingNode, path: str, depth: int) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for key, value in node.value:
            line = key.start_mark.line + 1
            if key.tag == _MERGE:
                for source in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                    if not isinstance(fields := self._value(source, path, depth + 1), dict):
                        raise _error_at(line, "<< must name a mapping")
                    merged = fields | merged
            elif not isinstance(key, yaml.ScalarNode):
                raise _error_at(line, "a field's name must be plain text; put text with { or [ in quotes")
            elif key.value in mapping:
                fix = invisible_character_hint(self._text, line) or "; remove one"
                raise _error_at(line, f"{key.value} is given twice{fix}")
            else:
                field_path = f"{path}.{key.value}" if path else key.value
                self._lines[field_path] = line
                mapping[key.value] = self._value(value, field_path, depth + 1)
        return merged | mapping


def _syntax_error(error: yaml.MarkedYAMLError, text: str) -> InvalidInputError:
    assert error.problem_mark is not None
    line = error.problem_mark.line + 1
    is_indented_with_tab = any(re.match(" *\t", it) for it in text.split("\n")[line - 1 : line])
    hint = "; indent with spaces, not tabs" if is_indented_with_tab else syntax_error_hint(text, line)
    return _error_at(line, f"not valid YAML at column {error.problem_mark.column + 1}: {error.problem}{hint}")


def _error_at(line: int, message: str) -> InvalidInputError:
    return InvalidInputError([Problem(f"line {line}", message)])
