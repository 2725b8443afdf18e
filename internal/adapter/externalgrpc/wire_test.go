package externalgrpc_test

import (
	"math"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/types/known/emptypb"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// These tests spell messages out by field number, so that they do not rest on our .proto.

func field(n protowire.Number, parts ...[]byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(nil, n, protowire.BytesType), slices.Concat(parts...))
}

func varint(n protowire.Number, v int64) []byte {
	return protowire.AppendVarint(protowire.AppendTag(nil, n, protowire.VarintType), uint64(v))
}

func double(n protowire.Number, v float64) []byte {
	return protowire.AppendFixed64(protowire.AppendTag(nil, n, protowire.Fixed64Type), math.Float64bits(v))
}

func (f *fixture) raw(method string, parts ...[]byte) ([]byte, error) {
	var request, reply emptypb.Empty
	request.ProtoReflect().SetUnknown(slices.Concat(parts...))
	err := f.conn.Invoke(
		f.Context(),
		"/clusterautoscaler.cloudprovider.v1.externalgrpc.CloudProvider/"+method,
		&request,
		&reply,
	)
	return reply.ProtoReflect().GetUnknown(), err
}

func oldDurations(unneeded time.Duration) []byte {
	encode := func(d time.Duration) []byte { return must((&metav1.Duration{Duration: d}).Marshal()) }
	return slices.Concat(field(3, encode(unneeded)), field(4, encode(20*time.Minute)), field(5, encode(15*time.Minute)))
}

func newDurations(unneeded time.Duration) []byte {
	return slices.Concat(
		field(8, varint(1, int64(unneeded.Seconds()))),
		field(9, varint(1, 1200)),
		field(10, varint(1, 900)),
	)
}

func (f *fixture) options(durations []byte) ([]byte, error) {
	return f.raw(
		"NodeGroupGetOptions",
		field(1, []byte(f.id)),
		field(2, double(1, 0.5), double(2, 0.6), varint(7, 1), durations),
	)
}

func TestOptions(t *testing.T) {
	const flag, tag = 10 * time.Minute, 2 * time.Minute
	for name, durations := range map[string][]byte{
		"1.35": newDurations(flag),
		// 1.37 has fields that we do not know.
		"1.37": slices.Concat(newDurations(flag), field(11, varint(1, 900)), varint(12, 1)),
	} {
		simulate(t, func(f *fixture) {
			f.load()
			_, err := f.options(durations)
			assert.Equal(f, codes.Unimplemented, status.Code(err), name)
		})
		simulate(t, func(f *fixture) {
			f.load()
			assert.Equal(
				f,
				field(1, double(1, 0.3), double(2, 0.6), varint(7, 1), newDurations(tag)),
				must(f.options(durations)),
				name,
			)

			require.NoError(f, f.increase(1))
			must(f.raw("Refresh"))
			_, err := f.options(durations)
			assert.Equal(f, codes.Unimplemented, status.Code(err), "%s: they are withheld while a node starts", name)
		}, "scale-down-unneeded-time:2m", "scale-down-utilization:30")
	}
}

func TestAnOldAutoscalerGetsTheUpgradeStepAndChangesNothing(t *testing.T) {
	for name, durations := range map[string][]byte{"1.33": oldDurations(time.Minute),
		"1.34.2": slices.Concat(oldDurations(time.Minute), newDurations(time.Minute))} {
		simulate(t, func(f *fixture) {
			f.load()
			_, err := f.options(durations)
			require.ErrorContains(f, err, "1.35 and later", name)
			_, err = f.raw("Refresh")
			require.ErrorContains(f, err, "AUTOSCALER_VERSION", name)
			require.Error(f, f.increase(1))
			assert.Empty(f, f.sim.Writes())

			f.connect()
			require.NoError(f, f.increase(1), "its replacement pod is served")
		})
	}
}

func TestTemplate(t *testing.T) {
	simulate(t, func(f *fixture) {
		f.load()
		node := must(must(f.provider.NodeGroup(f.id).TemplateNodeInfo()).Marshal())
		assert.Equal(f, field(2, node), must(f.raw("NodeGroupTemplateNodeInfo", field(1, []byte(f.id)))))
	})
}

func TestPrices(t *testing.T) {
	simulate(t, func(f *fixture) {
		f.sim.SetPrice("s-2vcpu-4gb", 0.25)
		f.load()
		start := time.Now()
		from := must(new(metav1.NewTime(start)).Marshal())
		to := must(new(metav1.NewTime(start.Add(2 * time.Hour))).Marshal())

		node := field(1, field(3, field(1, []byte(corev1.LabelInstanceTypeStable)), field(2, []byte("s-2vcpu-4gb"))))
		assert.Equal(f, double(1, 0.5), must(f.raw("PricingNodePrice", node, field(4, from), field(5, to))))

		pod := &corev1.Pod{
			Spec: corev1.PodSpec{Overhead: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("3")}},
		}
		want := double(1, f.provider.PodPrice(pod, start, start.Add(2*time.Hour)))
		encoded := must(pod.Marshal())
		assert.Equal(f, want, must(f.raw("PricingPodPrice", field(4, encoded), field(5, from), field(6, to))))

		_, err := f.raw("PricingPodPrice", field(4, []byte("\xff")), field(5, from), field(6, to))
		assert.Equal(f, codes.InvalidArgument, status.Code(err))
	})
}
