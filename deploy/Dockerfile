# From the project's root: docker build -f deploy/Dockerfile -t stream-ingest .
FROM python:3.14-slim AS build
# Any of sql, js, postgres, ui and msk, with commas between them. Leaving out sql saves the most space.
ARG EXTRAS=all
COPY pyproject.toml README.md /source/
COPY stream_ingest /source/stream_ingest
RUN python -m venv /opt/stream-ingest \
    && /opt/stream-ingest/bin/pip install --no-cache-dir "/source${EXTRAS:+[$EXTRAS]}"

FROM python:3.14-slim
RUN useradd --uid 10001 --user-group --no-create-home stream-ingest
COPY --from=build /opt/stream-ingest /opt/stream-ingest
ENV PATH=/opt/stream-ingest/bin:$PATH HOME=/tmp
# A number, so that Kubernetes can verify runAsNonRoot.
USER 10001:10001
# Every command finds stream-ingest.toml here.
WORKDIR /config
EXPOSE 9464
ENTRYPOINT ["stream-ingest"]
CMD ["run"]
