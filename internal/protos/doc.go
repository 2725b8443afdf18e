// Package protos is the code generated from cloudprovider/externalgrpc/externalgrpc.proto by `make generate`.
package protos
