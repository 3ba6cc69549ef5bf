# Build from the repository's root. For git sources or your own commands, give a fuller BASE.
ARG BASE=gcr.io/distroless/cc-debian12:nonroot

FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/source/target \
    CARGO_PROFILE_RELEASE_STRIP=symbols cargo build --release --locked \
    && cp target/release/outrigger /outrigger
RUN umask 077 && mkdir -p /volume/data/checkpoints

FROM ${BASE}
COPY --from=build /outrigger /usr/local/bin/outrigger
# A new Docker volume takes its owner and its folders from here.
COPY --from=build --chown=65532:65532 /volume /var/lib/outrigger
# A folder inside the volume, since only a volume's owner could make its root private.
ENV OUTRIGGER_DATA_DIR=/var/lib/outrigger/data
# The base's own is closed to a courier, which runs under its model server's uid.
WORKDIR /
USER 65532:65532
EXPOSE 7410 7411
ENTRYPOINT ["/usr/local/bin/outrigger"]
CMD ["serve"]
