FROM python:3.11-slim AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md ./
COPY app app
COPY examples examples
COPY models models
RUN python -m venv /opt/tembr \
    && /opt/tembr/bin/pip install --no-cache-dir --constraint constraints.txt '.[postgres]'
# CAM++ if the hub, or the mirror named here, can be reached.
ARG HF_ENDPOINT=https://huggingface.co
RUN XDG_DATA_HOME=/opt/tembr/share /opt/tembr/bin/tembr models pull --set-up

FROM python:3.11-slim
RUN useradd --uid 10001 --no-create-home tembr && install -d -o tembr -m 700 /data
COPY --from=build /opt/tembr /opt/tembr
ENV PATH=/opt/tembr/bin:$PATH XDG_DATA_HOME=/opt/tembr/share
ENV TEMBR_HOST=0.0.0.0 TEMBR_PORT=8000 TEMBR_DATA_DIR=/data
USER 10001
WORKDIR /data
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=15s --timeout=5s --start-period=60s \
    CMD python -c "import os, urllib.request as r; r.urlopen('http://127.0.0.1:%s/health' % os.environ['TEMBR_PORT'])"
CMD ["tembr", "serve"]
