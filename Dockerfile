# docker build --build-arg VERSION="$(git describe --tags --always)" -t connectd .
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS
ARG TARGETARCH
ARG VERSION
RUN --mount=type=cache,target=/root/.cache/go-build \
    CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath -tags nessie -o /out/connectd \
    -ldflags "-s -w -X github.com/connectd-io/connectd/internal/cli.release=$VERSION" ./cmd/connectd

# This base has CA certificates and time zones, and no shell.
FROM gcr.io/distroless/static-debian12:nonroot
COPY --from=build /out/connectd /usr/local/bin/connectd
COPY LICENSE /usr/share/doc/connectd/LICENSE
# Kubernetes can check runAsNonRoot only against a number.
USER 65532:65532
WORKDIR /home/nonroot
EXPOSE 8083
ENTRYPOINT ["/usr/local/bin/connectd"]
CMD ["worker"]
