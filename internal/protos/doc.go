// Package protos is the code generated from internal/adapter/externalgrpc/externalgrpc.proto by `make generate`.
package protos
