import json
import subprocess

import pytest

from aos_operator.errors import SetupError
from aos_operator.images.tasks.builder import read_dockerfile
from aos_operator.images.tasks.with_buildah import expand_heredocs
from aos_operator.suites import dockerfile

STAGES = """\
ARG TAG=3
FROM golang:1 AS tools
FROM --platform=linux/amd64 python:${TAG} as base
RUN cat > notes <<'EOF'
FROM inside:1
EOF
RUN echo "<<NOT" \\
    # a comment
    && true
from base
COPY --from=tools /a /a
"""


@pytest.mark.parametrize("saved", [STAGES, "\ufeff" + STAGES.replace("\n", "\r\n").rstrip()])
def test_a_base_replaces_only_the_image_that_the_result_descends_from(tmp_path, saved):
    (tmp_path / "Dockerfile").write_bytes(saved.encode())
    read = read_dockerfile(tmp_path / "Dockerfile")
    assert (read.base_images, read.main_image) == (["golang:1", "python:3"], "python:3")
    lines = str(read.with_base_images({"golang:1": "golang:1", "python:3": "mine:1"})).splitlines()
    assert [it for it in lines if it.startswith("FROM")] == [
        "FROM golang:1 AS tools",
        "FROM mine:1 as base",
        "FROM inside:1",
        "FROM base",
    ]


@pytest.mark.parametrize(
    "run",
    [
        "RUN cat << 'EOF' && : $((1 << 2))\né\nEOF",
        "RUN <<EOF\nX=é\necho $X\nEOF",
        "RUN cat <<-'EOF' | sed s/.X/é/\n\t$X\n\tEOF",
        'RUN <<EOF\n#!/usr/bin/env -S awk -f\nBEGIN { print "é" }\nEOF',
    ],
)
def test_a_here_document_becomes_a_command_that_does_the_same(run):
    plain, _ = expand_heredocs(dockerfile.parse(f"FROM a\n{run}\n"))
    assert subprocess.check_output(json.loads(plain.instructions[1].arguments)).decode() == "é\n"


def test_a_copied_here_document_becomes_a_file():
    plain, files = expand_heredocs(dockerfile.parse("FROM a\nCOPY --chmod=755 <<'EOF' /bin/x\n$1\nEOF\n"))
    assert str(plain.instructions[1]) == "COPY --chmod=755 --from=aos-heredocs 2/EOF /bin/x\n"
    assert files == {"2/EOF": "$1\n"}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("RUN true", "has no FROM"),
        ("FROM a\nRUN <<EOF\ntrue", "line 2: <<EOF is never closed"),
        ("FROM a\nCOPY <<EOF /x\n$HOME\nEOF", "use --builder docker"),
    ],
)
def test_what_cannot_be_built_says_why(tmp_path, text, words):
    (tmp_path / "Dockerfile").write_text(text)
    with pytest.raises(SetupError, match=words):
        expand_heredocs(read_dockerfile(tmp_path / "Dockerfile"))


@pytest.mark.parametrize(
    ("text", "user"),
    [
        ('FROM a\nRUN echo "x <<EOF"\nUSER app\nRUN cat <<EOF\nUSER other\nEOF\n', "app"),
        ("# escape=`\nFROM a\nUSER `\n  app\n", "app"),
        ("FROM a\nRUN : $(( 1 << n ))\nUSER app\n", "app"),  # It cannot be built, but its user is clear.
        ("FROM a\nENV WHO app\nUSER $WHO:${GROUP}\n", "app:${GROUP}"),
        ("FROM\nUSER app\n", "app"),
    ],
)
def test_the_user_is_read_with_the_same_syntax_as_a_build(text, user):
    assert dockerfile.final_user(text) == user


def test_variables_that_double_each_other_do_not_fill_the_memory():
    text = "ARG A=x\n" + "ARG A=$A$A\n" * 100 + "FROM $A\n"
    assert len(dockerfile.parse(text).base_images[0]) < 1000
