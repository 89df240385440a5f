# The operator, and the init container that fetches models. BASE is any image with Python 3.11 or later and venv.
ARG BASE=docker.io/library/python:3.13-slim

FROM ${BASE} AS builder
USER 0
RUN python3 -m venv /opt/builder \
 && /opt/builder/bin/pip install --no-cache-dir hatchling \
 && python3 -m venv --without-pip /opt/cpuinfer
ENV PATH=/opt/builder/bin:$PATH PIP_PYTHON=/opt/cpuinfer/bin/python PIP_NO_CACHE_DIR=1
WORKDIR /src

# Apart from the source, so that an edit rebuilds one small layer.
FROM builder AS dependencies
COPY pyproject.toml ./
RUN python3 -c 'import tomllib; print(*tomllib.load(open("pyproject.toml", "rb"))["project"]["dependencies"], sep="\n")' \
    >requirements.txt \
 && pip install --requirement requirements.txt

FROM builder AS package
COPY pyproject.toml README.md LICENSE ./
COPY operator operator
RUN hatchling build --target wheel \
 && pip install --no-deps --no-warn-script-location --root /package dist/*.whl

FROM ${BASE}
USER 0
# Slim bases ship no bytecode for the standard library, and a read-only root can never add it.
RUN python3 -c 'import compileall, sysconfig; compileall.compile_dir(sysconfig.get_path("stdlib"), quiet=2)'
COPY --from=dependencies /opt/cpuinfer /opt/cpuinfer
COPY --from=package /package/opt/cpuinfer /opt/cpuinfer
# OpenShift picks the UID, so neither a name nor a home can come from /etc/passwd.
ENV PATH=/opt/cpuinfer/bin:$PATH USER=cpuinfer HOME=/tmp PYTHONUNBUFFERED=1
USER 65532:65532
ENTRYPOINT ["cpuinfer"]
CMD ["operator"]
