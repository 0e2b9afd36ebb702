FROM rust:1.95-bookworm AS build
RUN rustup target add wasm32-unknown-unknown
WORKDIR /source
COPY . .
RUN cargo build --locked --release -p pubscope

FROM debian:bookworm-slim
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates curl && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home pubscope
COPY --from=build /source/target/release/pubscope /usr/local/bin/
USER pubscope
RUN mkdir -p /home/pubscope/.local/share/pubscope
ENV PUBSCOPE_HOST=0.0.0.0 PUBSCOPE_PORT=8085 PUBSCOPE_NO_OPEN=true
EXPOSE 8085
HEALTHCHECK --interval=5s CMD curl -fsS "http://localhost:$PUBSCOPE_PORT/pubscope/health"
ENTRYPOINT ["pubscope"]
