package doksnode

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
)

// The GPU vendors, as the label LabelGPUBrand spells them.
const (
	NVIDIA = "nvidia"
	AMD    = "amd"
)

// GPUResource returns the name that a vendor's GPUs have as a resource, a label and a taint.
func GPUResource(vendor string) string { return vendor + ".com/gpu" }

var gpuSlug = regexp.MustCompile(`^gpu-([a-z0-9]+)x(\d+)(-|$)`)

// GPUOfSlug reads the GPUs from a slug such as gpu-mi300x8-1536gb.
func GPUOfSlug(slug string) doks.GPU {
	if !doks.IsGPUSize(slug) {
		return doks.GPU{}
	}
	gpu := doks.GPU{Vendor: NVIDIA, Count: 1}
	if m := gpuSlug.FindStringSubmatch(slug); m != nil {
		gpu.Model = m[1]
		gpu.Count, _ = strconv.Atoi(m[2]) // the pattern admits only digits
	}
	// AMD's Instinct models end in an x, which the slug shares with the count.
	if strings.HasPrefix(gpu.Model, "mi") {
		gpu.Vendor = AMD
		gpu.Model += "x"
	}
	return gpu
}

// FabricPorts returns how many resources rdma/fabricN the nodes of a size have: one for each GPU,
// or two on a B300.
func FabricPorts(slug string) int {
	switch gpu := GPUOfSlug(slug); {
	case !strings.Contains(slug, "-fabric"):
		return 0
	case gpu.Model == "b300":
		return 2 * gpu.Count
	default:
		return gpu.Count
	}
}
