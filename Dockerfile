FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked --package chartup

FROM debian:bookworm-slim
# Git tells `plan --gitops` which repository a checkout is of.
RUN apt-get update && apt-get install --yes --no-install-recommends ca-certificates git \
    && rm -rf /var/lib/apt/lists/* && useradd --create-home --uid 10001 chartup
COPY --from=build /src/target/release/chartup /usr/local/bin/
USER 10001
ENTRYPOINT ["chartup"]
