"""The few images that the tasks share. Each is built on the default image."""

from tests.conformance.case import Image
from tests.task_folders import rewarding, script

_DEV = "RUN groupadd -g 1600 crew && useradd -m -u 1500 -U -G crew dev && install -d -m 777 /srv/job\n"
_START = 'COPY start /start\nRUN chmod 755 /start\nENTRYPOINT ["/start"]\n'

FURNISHED = Image(
    "furnished",
    f"""{_DEV}\
RUN mkdir -p /tests /srv/out /srv/other /opt/tools \\
 && echo image > /tests/fixture && echo image > /tests/both \\
 && echo image > /srv/out/old && echo image > /srv/old.txt \\
 && echo 'echo tool' > /opt/tools/tool && chmod 755 /opt/tools/tool \\
 && echo 'greet() {{ echo hello; }}' > /etc/greet.sh \\
 && echo 'export PROFILE=read' > /etc/profile.d/mark.sh && echo 'export BASHRC=read' > /root/.bashrc
ENV A=image B=image C=image PATH=/opt/tools:/usr/local/bin:/usr/bin:/bin:/usr/sbin
WORKDIR /srv/job
""",
)

AS_DEV = Image(
    "as-dev",
    f"{_DEV}{_START}USER dev\nWORKDIR /home/dev\n",
    {"start": script('echo "$(id -un) $HOME $PWD" > /tmp/entrypoint\nexec "$@"')},
    # ack makes the harness's folders as the container's user, and becomes root with su.
    ack_lines="""\
USER root
RUN sed -i '1i auth sufficient pam_permit.so' /etc/pam.d/su \\
 && install -d -o dev /logs /logs/agent /logs/verifier /tests
USER dev
""",
)

DROPS_ROOT = Image(
    "drops-root",
    f'{_DEV}{_START}WORKDIR /srv/job\nCMD ["touch", "/tmp/cmd"]\n',
    {
        "start": script("""\
echo "${A-unset}" > /tmp/variable
echo "$*" > /tmp/arguments
export EXPORTED=yes
cd /var
umask 077
exec setpriv --reuid dev --regid dev --init-groups "$@"
""")
    },
)

SERVES = Image(
    "serves",
    f"{_DEV}{_START}ENV HOME=/srv/job\n",
    {"start": script("exec python3 -m http.server 8000 --bind 127.0.0.1")},
)

EXITS = Image("exits", 'ENTRYPOINT ["true"]\n')

GRADER = Image(
    "grader",
    "COPY test.sh /tests/test.sh\nRUN touch /etc/grader\n",
    {"test.sh": rewarding("[ -e /etc/grader -a -e /srv/answer -a ! -e /opt/tools ]")},
)
