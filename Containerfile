FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY Cargo.toml Cargo.lock ./
COPY config config
COPY src src
RUN cargo build --release --locked

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates tzdata \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 1000 --user-group --home-dir /data dropwright \
    && install -d -o dropwright -g dropwright /data
COPY --from=build /source/target/release/dropwright /usr/bin/dropwright
USER dropwright
# The agent reads ./dropwright.toml and keeps its journal beside it.
WORKDIR /data
VOLUME /data
EXPOSE 8383
ENTRYPOINT ["dropwright"]
