# Untested: this image has not been built or run. See docs/operating.md.
FROM golang:1.26 AS build
ARG VERSION=(devel)
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -o /out/contrail \
        -ldflags "-s -w -X github.com/contrailmq/contrail/internal/version.release=${VERSION}" ./cmd/contrail \
    && mkdir -m 700 /out/data

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/contrail /usr/local/bin/contrail
COPY --from=build --chown=65532:65532 /out/data /data
ENV PATH=/usr/local/bin
USER 65532:65532
VOLUME /data
EXPOSE 9876 10909 10911 10912 8080 8081
# It needs --advertise, and an administrator or --allow-anonymous.
ENTRYPOINT ["contrail", "serve", "--data", "/data", "--bind", "0.0.0.0"]
