package dokstest

import (
	"cmp"
	"math"
	"net/http"
	"slices"
	"strings"
	"time"
)

// Size is a kind of Droplet, and what a node of that kind offers.
type Size struct {
	Slug                     string
	VCPUs, MemoryMiB, DiskGB int
	// AllocatableMilliCPU and AllocatableMiB are what the Kubernetes Node reports.
	AllocatableMilliCPU, AllocatableMiB int
	HourlyPrice                         float64 // USD
	GPU                                 GPU
	// Description is the class in the size list, such as "Basic". If it is empty, the slug or the GPU model decides.
	Description string
	// Uncapped bills every hour of a month. Sizes with a GPU and v5 sizes (s5-, g5-) are billed so without it.
	Uncapped bool
}

// GPU describes the accelerators of a size. It is zero for a CPU size.
type GPU struct {
	Vendor string // "nvidia" or "amd"
	Model  string
	Count  int
}

// Resource is the name of the Kubernetes resource, and of the taint, that goes with the GPUs.
func (g GPU) Resource() string { return g.Vendor + ".com/gpu" }

const defaultSize = "s-2vcpu-4gb"

func catalog() []Size {
	size := func(slug string, vcpus, gib, disk, allocatableMiB int, price float64, gpu GPU) Size {
		reserved := 100 + vcpus*5/2
		s := Size{
			Slug: slug, VCPUs: vcpus, MemoryMiB: gib * 1024, DiskGB: disk,
			AllocatableMilliCPU: vcpus*1000 - reserved, AllocatableMiB: allocatableMiB, HourlyPrice: price, GPU: gpu,
		}
		s.Description, s.Uncapped = s.class(), !s.capped()
		return s
	}
	return []Size{
		size("s-1vcpu-2gb", 1, 2, 50, 1574, 0.01786, GPU{}),
		size("s-2vcpu-2gb", 2, 2, 60, 1574, 0.02679, GPU{}),
		size(defaultSize, 2, 4, 80, 3110, 0.03571, GPU{}),
		size("s-4vcpu-8gb", 4, 8, 160, 6451, 0.07143, GPU{}),
		size("s-4vcpu-8gb-amd", 4, 8, 160, 6451, 0.08333, GPU{}),
		size("s-8vcpu-16gb", 8, 16, 320, 13639, 0.14286, GPU{}),
		size("s-8vcpu-16gb-amd", 8, 16, 320, 13639, 0.16667, GPU{}),
		size("c-4", 4, 8, 50, 6451, 0.125, GPU{}),
		size("c-8", 8, 16, 100, 13639, 0.25, GPU{}),
		size("g-2vcpu-8gb", 2, 8, 25, 6451, 0.09375, GPU{}),
		size("g-8vcpu-32gb", 8, 32, 100, 29366, 0.375, GPU{}),
		size("m-2vcpu-16gb", 2, 16, 50, 13639, 0.125, GPU{}),
		size("m-4vcpu-32gb", 4, 32, 100, 29366, 0.25, GPU{}),
		size("gpu-4000adax1-20gb", 8, 32, 500, 29366, 0.76, GPU{"nvidia", "rtx4000ada", 1}),
		size("gpu-6000adax1-48gb", 8, 64, 500, 60086, 1.57, GPU{"nvidia", "rtx6000ada", 1}),
		size("gpu-l40sx1-48gb", 8, 64, 500, 60086, 1.57, GPU{"nvidia", "l40s", 1}),
		size("gpu-h100x1-80gb", 20, 240, 720, 234166, 3.39, GPU{"nvidia", "h100", 1}),
		size("gpu-h100x8-640gb", 160, 1920, 2046, 1900000, 23.92, GPU{"nvidia", "h100", 8}),
		size("gpu-mi300x1-192gb", 20, 240, 720, 234166, 1.99, GPU{"amd", "mi300x", 1}),
		size("gpu-mi300x8-1536gb", 160, 1920, 2046, 1900000, 15.92, GPU{"amd", "mi300x", 8}),
	}
}

// Sizes returns every size, hidden ones included.
func (s *Simulator) Sizes() []Size {
	defer s.lock()()
	return slices.Clone(s.sizes)
}

// AddSize adds a size, or replaces the one with the same slug.
func (s *Simulator) AddSize(size Size) {
	defer s.lock()()
	if known := s.size(size.Slug); known != nil {
		*known = size
		return
	}
	s.sizes = append(s.sizes, size)
}

// SetPrice changes the hourly price of a size. It panics if there is no such size.
func (s *Simulator) SetPrice(slug string, hourly float64) {
	defer s.lock()()
	s.mustSize(slug).HourlyPrice = hourly
}

// HideSizes leaves these sizes, and only these, out of the size list. Their pools go on working.
func (s *Simulator) HideSizes(slugs ...string) {
	defer s.lock()()
	clear(s.hiddenSizes)
	for _, slug := range slugs {
		s.hiddenSizes[slug] = true
	}
}

// SetElsewhere lists these sizes, and only these, for another region than the cluster's.
func (s *Simulator) SetElsewhere(slugs ...string) {
	defer s.lock()()
	s.elsewhere = slices.Clone(slugs)
}

func (s *Simulator) size(slug string) *Size {
	if i := slices.IndexFunc(s.sizes, func(size Size) bool { return size.Slug == slug }); i >= 0 {
		return &s.sizes[i]
	}
	return nil
}

func (s *Simulator) mustSize(slug string) *Size {
	size := s.size(slug)
	if size == nil {
		panic("dokstest: unknown size " + slug + ": pick one of Sizes, or call AddSize first")
	}
	return size
}

func (s *Simulator) visibleSizes() []Size {
	return slices.DeleteFunc(slices.Clone(s.sizes), func(size Size) bool { return s.hiddenSizes[size.Slug] })
}

func (s *Simulator) listSizes(c *call) *reply {
	sizes, doc := paginate(c, s.visibleSizes())
	doc.Sizes = convert(sizes, func(size Size) wireSize {
		w := size.wire()
		if slices.Contains(s.elsewhere, size.Slug) {
			w.Regions = []string{"ams3"}
		}
		return w
	})
	return respond(http.StatusOK, doc)
}

func (s *Simulator) getOptions(*call) *reply {
	return respond(http.StatusOK, document{Options: &wireOptions{
		Regions: []wireSlug{{Name: "New York 1", Slug: Region}},
		Versions: []wireVersion{
			{Slug: Version, KubernetesVersion: "1.36.0", SupportedFeatures: []string{"cluster-autoscaler"}},
		},
		Sizes: convert(s.visibleSizes(), func(size Size) wireSlug {
			return wireSlug{Name: size.Slug, Slug: size.Slug}
		}),
	}})
}

func (size Size) wire() wireSize {
	w := wireSize{
		Slug: size.Slug, Memory: size.MemoryMiB, VCPUs: size.VCPUs, Disk: size.DiskGB,
		PriceHourly: size.HourlyPrice, PriceMonthly: size.monthlyPrice(), Regions: []string{Region}, Available: true,
		Description: cmp.Or(size.Description, size.class()),
	}
	if size.GPU.Count > 0 {
		w.GPUInfo = &wireGPUInfo{Count: size.GPU.Count, Model: size.GPU.Vendor + "_" + size.GPU.Model}
	}
	return w
}

// class is the description that goes with the slug, or "" if the simulator knows none.
func (size Size) class() string {
	family, _, _ := strings.Cut(size.Slug, "-")
	switch {
	case size.GPU.Count > 0 || family == "gpu":
		return strings.TrimSpace(strings.ToUpper(size.GPU.Model) + " GPU")
	case family == "s" && strings.HasSuffix(size.Slug, "-amd"):
		return "Basic AMD"
	case family == "s":
		return "Basic"
	case family == "s5":
		return "v5 Shared"
	case family == "c":
		return "CPU-Optimized"
	case family == "g":
		return "General Purpose"
	case family == "m":
		return "Memory-Optimized"
	}
	return ""
}

func (size Size) capped() bool {
	v5 := strings.HasPrefix(size.Slug, "s5-") || strings.HasPrefix(size.Slug, "g5-")
	return !size.Uncapped && size.GPU.Count == 0 && !v5
}

// billedTime is the most that one node is billed for in a month.
func (size Size) billedTime() time.Duration {
	if size.capped() {
		return 672 * time.Hour
	}
	return 744 * time.Hour // No month is longer.
}

func (size Size) monthlyPrice() float64 {
	return math.Round(size.HourlyPrice*size.billedTime().Hours()*100) / 100
}

// exactHourlyPrice undoes the rounding in the listed price of a capped size, which is sold by the month.
func (size Size) exactHourlyPrice() float64 {
	if size.capped() {
		return size.monthlyPrice() / size.billedTime().Hours()
	}
	return size.HourlyPrice
}
