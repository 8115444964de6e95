# The operator and the proctor. `aosctl cluster up` builds this over a local Debian 12 with python3
# and pip in place of the first FROM, so every step must work on both.
FROM python:3.11-slim-bookworm AS base

# The supervisor and the desktop's tools run in any task's image, so they are static.
FROM base AS supervisor
RUN apt-get update && apt-get install -y --no-install-recommends gcc musl-tools \
    libc6-dev libjansson-dev libpng-dev libxcb-xtest0-dev
COPY operator/aos_operator/cua /source
RUN gcc -std=c11 -D_GNU_SOURCE -O2 -Wall -Wextra -Werror -static -s -o /cua /source/*.c \
    -lxcb-xtest -lxcb -lXau -lXdmcp -ljansson -lpng -lz -lm
COPY operator/aos_operator/supervisor /supervisor
RUN musl-gcc -std=c11 -D_GNU_SOURCE -O2 -Wall -Wextra -Werror -static -s -o /aos-init /supervisor/*.c

FROM base

ENV PATH=/opt/aos/bin:$PATH PYTHONUNBUFFERED=1 PYTHONDONTWRITEBYTECODE=1

# kopf asks for the user's name.
RUN echo 'aos:x:65532:65532::/nonexistent:/usr/sbin/nologin' >> /etc/passwd \
    && echo 'aos:x:65532:' >> /etc/group

# A proctor starts for every pod, on a read-only root. So all bytecode is compiled here, and the
# environment has no pip or setuptools, whose .pth file would run at each start.
COPY requirements/image.txt /opt/requirements.txt
RUN python3 -m venv --without-pip /opt/aos \
    && "$(readlink -f /opt/aos/bin/python)" -m pip --python /opt/aos/bin/python install \
        --no-cache-dir --disable-pip-version-check --no-deps --only-binary :all: --no-compile \
        -r /opt/requirements.txt \
    && python -m compileall -q -j 0 -x '/(tests?|site-packages)/' \
        "$(python -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')" \
    && python -m compileall -q -j 0 /opt/aos/lib

COPY --from=supervisor /aos-init /cua /opt/aos/bin/

# The starter suite is data: bytecode in it would change its digest.
COPY operator/aos_operator /opt/aos/lib/python3.11/site-packages/aos_operator
RUN cd /opt/aos/lib/python3.11/site-packages \
    && chmod -R a+rX aos_operator \
    && python -m compileall -q --invalidation-mode unchecked-hash -x /suites/starter/ "$PWD/aos_operator"

USER 65532:65532
CMD ["python", "-m", "aos_operator.controller"]
