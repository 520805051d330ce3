# The build image's glibc must be no newer than the runtime image's.
ARG BUILD_IMAGE=rust:1-slim-bookworm
ARG RUNTIME_IMAGE=debian:bookworm-slim

FROM ${BUILD_IMAGE} AS build
WORKDIR /src
COPY . .
RUN cargo build --profile dist --locked && mkdir -p /volumes/hpc-gpu-exporter

FROM ${RUNTIME_IMAGE}
LABEL org.opencontainers.image.title="hpc-gpu-exporter" \
      org.opencontainers.image.description="Prometheus exporter for the GPUs of Slurm, IBM LSF, Grid Engine and PBS clusters" \
      org.opencontainers.image.licenses="MIT OR Apache-2.0"
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/ca-certificates.crt
COPY --from=build --chown=10077:10077 /volumes/ /var/lib/
COPY --from=build /src/target/dist/hpc-gpu-exporter /usr/local/bin/hpc-gpu-exporter
COPY CHANGELOG.md LICENSE-APACHE LICENSE-MIT /usr/local/share/doc/hpc-gpu-exporter/

# A number, so that Kubernetes can check runAsNonRoot.
USER 10077:10077
# The demo would listen on loopback, which no published port reaches.
ENV HPC_GPU_WEB_LISTEN_ADDRESS=:10077 \
    HPC_GPU_STATE_DIR=/var/lib/hpc-gpu-exporter
# Without these, glibc keeps what each thread has freed, and a large cluster takes a fifth more memory.
ENV MALLOC_ARENA_MAX=1 \
    MALLOC_MMAP_THRESHOLD_=131072
VOLUME /var/lib/hpc-gpu-exporter
EXPOSE 10077
ENTRYPOINT ["/usr/local/bin/hpc-gpu-exporter"]
