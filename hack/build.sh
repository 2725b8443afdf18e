#!/bin/sh
# Usage: build.sh VERSION OUTPUT
# Builds the static, stamped binary that the image and the archives hold, for GOOS and GOARCH.
set -eu

CGO_ENABLED=0 exec go build -trimpath -buildvcs=false -o "$2" \
	-ldflags "-s -w -X github.com/doks-autoscaler/doks-autoscaler/internal/version.stamp=$1" \
	./cmd/doks-autoscaler
