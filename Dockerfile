# The gateway. See docs/gateway.md.
#   docker build --tag qidf .
#   docker run --publish 127.0.0.1:9280:9280 --env QIDF_URL=https://search.example.com:9200 qidf INDEX
FROM python:3.12-slim AS build
WORKDIR /source
COPY pyproject.toml README.md LICENSE ./
COPY painless painless
COPY python python
RUN python -m venv /opt/qidf && /opt/qidf/bin/pip install --no-cache-dir '.[serve,aws]'

FROM python:3.12-slim
COPY --from=build /opt/qidf /opt/qidf
RUN useradd --uid 10001 qidf && install --directory --owner qidf --mode 700 /var/cache/qidf
USER 10001
ENV PATH=/opt/qidf/bin:$PATH QIDF_CACHE=/var/cache/qidf
VOLUME /var/cache/qidf
EXPOSE 9280
# It only connects, so that it also works when the gateway serves TLS.
HEALTHCHECK CMD ["python", "-c", "import socket; socket.create_connection(('127.0.0.1', 9280), 3)"]
# A container's loopback is its own. `--publish` decides who can reach the gateway.
ENTRYPOINT ["qidf", "serve", "--listen", "0.0.0.0:9280"]
