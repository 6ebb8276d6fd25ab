FROM python:3.14-slim AS build
# For a GPU, or a CTC model other than wav2vec 2.0, pass --build-arg EXTRAS=serve,torch.
ARG EXTRAS=serve
WORKDIR /opt/source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY src src
RUN python -m venv /opt/earguard \
    && /opt/earguard/bin/pip install --quiet --no-cache-dir --constraint constraints.txt ".[$EXTRAS]"
RUN mkdir /opt/data

FROM python:3.14-slim
COPY --from=build /opt/earguard /opt/earguard
COPY --from=build --chown=10001:10001 /opt/data /opt/data
# The volume keeps the downloaded models and the secret key. A non-loopback host requires EARGUARD_API_KEY.
ENV PATH=/opt/earguard/bin:$PATH \
    HOME=/opt/data \
    USER=earguard \
    EARGUARD_SERVE_HOST=0.0.0.0 \
    EARGUARD_SERVE_PORT=8000
USER 10001:10001
WORKDIR /opt/data
VOLUME /opt/data
EXPOSE 8000
HEALTHCHECK --start-period=10m --timeout=10s CMD ["python", "-c", "import http.client, os; connection = http.client.HTTPConnection('127.0.0.1', int(os.environ['EARGUARD_SERVE_PORT'])); connection.request('GET', '/readyz'); raise SystemExit(connection.getresponse().status != 200)"]
ENTRYPOINT ["earguard"]
CMD ["serve"]
