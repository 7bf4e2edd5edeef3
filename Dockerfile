# syntax=docker/dockerfile:1
FROM rust:1.95-bookworm AS build
COPY --from=golang:1.26-bookworm /usr/local/go /usr/local/go
ENV PATH=/usr/local/go/bin:$PATH
RUN apt-get update && apt-get install --yes --no-install-recommends python3-pip && rm -rf /var/lib/apt/lists/*
WORKDIR /src

# The native libraries take minutes to get and seldom change, so they have a layer of their own.
COPY go.mod go.sum ./
COPY scripts scripts
RUN scripts/with-libraries.sh go mod download

COPY . .
RUN make install PREFIX=/out && mkdir /models

# The cc image adds the C and C++ libraries that ONNX Runtime needs. It has no shell.
FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /out /usr/local
COPY --from=build --chown=65532:65532 /models /models
ENV XDG_CACHE_HOME=/models SPLADECAR_LISTEN=0.0.0.0:9280
USER 65532:65532
VOLUME /models
EXPOSE 9280
ENTRYPOINT ["/usr/local/bin/spladecar"]
CMD ["serve"]
