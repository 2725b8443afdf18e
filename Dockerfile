ARG AUTOSCALER_VERSION=1.36.1
ARG AUTOSCALER_IMAGE=registry.k8s.io/autoscaling/cluster-autoscaler:v${AUTOSCALER_VERSION}
ARG GO_IMAGE=docker.io/library/golang:1.26

# This comes first: Podman 4.3 carries a stage's --platform over to the stages after it.
FROM ${AUTOSCALER_IMAGE} AS stock

# Go cross-compiles and the last stage runs nothing, so no platform needs emulation.
FROM --platform=$BUILDPLATFORM ${GO_IMAGE} AS build
ARG TARGETARCH
ARG VERSION=dev
WORKDIR /src
COPY . .
RUN GOOS=linux GOARCH=${TARGETARCH} hack/build.sh "${VERSION}" /out/cluster-autoscaler \
    && mkdir /out/bin \
    && ln -s /cluster-autoscaler /out/bin/doks-autoscaler

FROM stock
COPY --from=stock /cluster-autoscaler /cluster-autoscaler.stock
# Upstream's chart hard-codes this path. Under this name the binary is `doks-autoscaler run`.
COPY --from=build /out/cluster-autoscaler /cluster-autoscaler
COPY --from=build /out/bin/ /usr/local/bin/
LABEL org.opencontainers.image.source=https://github.com/doks-autoscaler/doks-autoscaler \
      org.opencontainers.image.licenses=Apache-2.0
USER 65532:65532
# As in the official image, there is no entry point.
CMD ["/cluster-autoscaler"]
