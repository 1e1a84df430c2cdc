# The image for `--runner kubernetes` and `stockade job`. Build it from the repository's root:
#
#     docker build -f deploy/Dockerfile -t registry.example.com/stockade:0.1.0 .
#
# For tasks that need more, such as a compiler, build an image of your own FROM this one.
ARG PYTHON=python:3.13-slim-bookworm
ARG NODE=node:22-bookworm-slim

FROM ${NODE} AS node

FROM ${PYTHON} AS build
COPY . /source
# The lock file also holds the development tools, so it only sets the versions of what stockade needs.
RUN grep -E '^[a-z]' /source/requirements.lock | tr -d '\\' > /versions.txt \
    && python3 -m venv /opt/stockade \
    && /opt/stockade/bin/pip install --no-cache-dir --constraint /versions.txt '/source[kubernetes]'

FROM ${PYTHON}
RUN apt-get update \
    && apt-get install --yes --no-install-recommends bubblewrap curl git libseccomp2 ripgrep \
    && rm -rf /var/lib/apt/lists
COPY --from=node /usr/local/bin/node /usr/local/bin/node
COPY --from=node /usr/local/lib/node_modules/npm /usr/local/lib/node_modules/npm
# A virtual environment keeps stockade's packages out of the standard library's folder, which sandboxes read.
COPY --from=build /opt/stockade /opt/stockade
ENV PATH=/opt/stockade/bin:$PATH
# The base image has no bytecode, and with a read-only root every start would compile it again.
RUN ln -s ../lib/node_modules/npm/bin/npm-cli.js /usr/local/bin/npm \
    && ln -s ../lib/node_modules/npm/bin/npx-cli.js /usr/local/bin/npx \
    && (python3 -m compileall -qq /usr/local/lib || true) \
    && groupadd --gid 65532 stockade \
    && useradd --uid 65532 --gid 65532 --home-dir /work/home stockade \
    && stockade sbom > /usr/local/share/stockade.cdx.json
USER 65532
CMD ["stockade"]
