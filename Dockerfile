# docs/guides/installing.md describes how to run the image.
FROM rust:1.100-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --locked --release && strip target/release/docket

FROM debian:bookworm-slim
# CA certificates for sinks and JWKS URLs. Not pinned, because Debian removes old package versions.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --home-dir /var/lib/docket --shell /usr/sbin/nologin docket \
    && install -d -o docket -g docket -m 700 /var/lib/docket
COPY --from=build /src/target/release/docket /usr/local/bin/
COPY LICENSE /usr/share/doc/docket/
USER 10001:10001
WORKDIR /var/lib/docket
VOLUME /var/lib/docket
# Non-loopback addresses require a TLS certificate or DOCKET_BEHIND_TLS_PROXY=true.
ENV DOCKET_TCP=0.0.0.0:7420 DOCKET_HTTP=0.0.0.0:7421
EXPOSE 7420 7421
ENTRYPOINT ["docket"]
CMD ["serve"]
