# One image for every myopolar service. BASE may be any Debian 12 root file system.
ARG BASE=debian:bookworm-slim

FROM ${BASE} AS python
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates python3 \
    && rm -rf /var/lib/apt/lists/*

FROM python AS build
RUN apt-get update && apt-get install --yes --no-install-recommends python3-venv
# "[cuda]" adds NVIDIA's libraries, for workers on a GPU.
ARG EXTRAS=""
COPY . /source
RUN python3 -m venv /opt/myopolar \
    && /opt/myopolar/bin/pip install --no-cache-dir --constraint /source/constraints.txt "/source${EXTRAS}"

FROM python
# A new volume takes its owner from the folder that it is mounted on.
RUN useradd --system --uid 10001 --create-home myopolar \
    && install --directory --owner myopolar --mode 700 /var/lib/myopolar
COPY --from=build /opt/myopolar /opt/myopolar
ENV PATH=/opt/myopolar/bin:$PATH
USER 10001
WORKDIR /home/myopolar
EXPOSE 8000 11112
CMD ["myopolar", "serve", "--host", "0.0.0.0"]
