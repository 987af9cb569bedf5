FROM python:3.12-slim AS build
COPY . /source
RUN python -m venv /opt/oodguard && /opt/oodguard/bin/pip install --no-cache-dir "/source[kafka,postgres]"
# The default model goes into the image, so that a container needs no way out to the internet.
ENV HF_HOME=/opt/models
RUN /opt/oodguard/bin/python -c "from oodguard._scoring.embedding.loading import load_embedder; load_embedder()"

FROM python:3.12-slim
RUN useradd --uid 10001 --create-home oodguard && install -d -o oodguard -m 700 /data
COPY --from=build /opt/oodguard /opt/oodguard
COPY --from=build --chown=oodguard /opt/models /opt/models
ENV PATH=/opt/oodguard/bin:$PATH HF_HOME=/opt/models OODGUARD_HOME=/data OODGUARD_SERVER__HOST=0.0.0.0
USER 10001
WORKDIR /data
VOLUME /data
EXPOSE 8318 8319
ENTRYPOINT ["oodguard"]
CMD ["serve"]
