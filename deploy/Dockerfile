# A worker with the TypeScript host. UNTRIED: this image has not been built or run.
#
#   docker build --file deploy/Dockerfile --tag callboard .
#
# Mount or copy your project, with its .callboard/workflows, at /project.
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --locked --release --bin callboard

FROM node:22-bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates git tini \
    && rm -rf /var/lib/apt/lists/* \
    && install --directory --owner node /project
COPY --from=build /source/target/release/callboard /usr/local/bin/
USER 1000
ENV HOME=/home/node CALLBOARD_LOG_FORMAT=json
WORKDIR /project
EXPOSE 9464
# tini reaps what the agents' commands leave behind.
ENTRYPOINT ["tini", "--", "callboard"]
CMD ["worker", "--queue", "default", "--listen", "0.0.0.0:9464"]
