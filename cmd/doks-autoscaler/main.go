// Command doks-autoscaler scales the tagged node pools of a DigitalOcean Kubernetes cluster.
package main

import (
	"context"
	"os"

	"github.com/doks-autoscaler/doks-autoscaler/internal/cli"
)

func main() { os.Exit(cli.Main(context.Background(), os.Args, os.Stdout, os.Stderr)) }
