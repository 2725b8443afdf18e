//go:build e2e

package scheduler_test

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	volumehelper "k8s.io/component-helpers/storage/volume"
)

const (
	blockDriver = "block.example.com"
	// lvmDriver mostly reports its capacity.
	lvmDriver = "lvm.example.com"

	// Only immediateClass binds at once. staticClass has no provisioner, and zonalClass has allowed topologies.
	immediateClass, waitingClass, zonalClass, staticClass, lvmClass = "immediate", "waiting", "zonal", "static", "lvm"
)

// addStorage adds the drivers with their limits and capacities, the classes, and some free volumes.
func (g *generator) addStorage() {
	s := &g.storage
	addClass := func(name, provisioner string, mode storagev1.VolumeBindingMode,
		topologies ...corev1.TopologySelectorTerm) {
		s.Classes = append(s.Classes, &storagev1.StorageClass{
			ObjectMeta:        metav1.ObjectMeta{Name: name},
			Provisioner:       provisioner,
			VolumeBindingMode: &mode,
			AllowedTopologies: topologies,
		})
	}
	in := func(key string, values ...string) corev1.TopologySelectorLabelRequirement {
		return corev1.TopologySelectorLabelRequirement{Key: key, Values: values}
	}
	const waits = storagev1.VolumeBindingWaitForFirstConsumer
	addClass(immediateClass, blockDriver, storagev1.VolumeBindingImmediate)
	addClass(waitingClass, blockDriver, waits)
	addClass(staticClass, volumehelper.NotSupportedProvisioner, waits)
	addClass(lvmClass, lvmDriver, waits)
	addClass(zonalClass, blockDriver, waits, []corev1.TopologySelectorTerm{
		{MatchLabelExpressions: []corev1.TopologySelectorLabelRequirement{in(zone, "a", pick(g, "b", "c")),
			in(region, "north")}},
		{MatchLabelExpressions: []corev1.TopologySelectorLabelRequirement{in(rack, g.nodeValue(rack))}},
	}[:g.between(1, 2)]...)
	s.Drivers = []*storagev1.CSIDriver{
		{
			ObjectMeta: metav1.ObjectMeta{Name: lvmDriver},
			Spec:       storagev1.CSIDriverSpec{StorageCapacity: new(g.chance(85))},
		},
	}
	for i := range g.between(1, 5) {
		key := g.topologyKey()
		s.Capacities = append(s.Capacities, &storagev1.CSIStorageCapacity{
			ObjectMeta: metav1.ObjectMeta{
				Name:      fmt.Sprint("capacity-", i),
				Namespace: g.namespace(),
			},
			StorageClassName: pick(g, lvmClass, lvmClass, lvmClass, waitingClass),
			NodeTopology: pick(
				g,
				nil,
				&metav1.LabelSelector{},
				matching(key, g.nodeValue(key)),
				matching(key, g.nodeValue(key)),
				matching(zone, g.nodeValue(zone)),
			),
			Capacity:          pick(g, nil, new(g.size()), new(resource.MustParse("20Gi"))),
			MaximumVolumeSize: pick(g, nil, nil, new(g.size())),
		})
	}
	for _, n := range g.nodes {
		if g.chance(85) {
			g.addCSINode(n.Name)
		}
	}
	for range g.between(3, 7) {
		g.addFreeVolume(pick(g, staticClass, staticClass, staticClass, zonalClass, lvmClass))
	}
}

func matching(key, value string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{key: value}}
}

func (g *generator) size() resource.Quantity { return resource.MustParse(pick(g, "1Gi", "2Gi", "4Gi")) }

func (g *generator) addCSINode(name string) {
	node := &storagev1.CSINode{ObjectMeta: metav1.ObjectMeta{Name: name}}
	for _, driver := range []string{blockDriver, lvmDriver}[:g.between(1, 2)] {
		limit := &storagev1.VolumeNodeResources{Count: new(pick[int32](g, 0, 1, 2, 2, 3, 3, 4, 15))}
		node.Spec.Drivers = append(node.Spec.Drivers, storagev1.CSINodeDriver{
			Name:        driver,
			NodeID:      name,
			Allocatable: pick(g, limit, limit, limit, limit, limit, nil, &storagev1.VolumeNodeResources{}),
		})
	}
	g.storage.CSINodes = append(g.storage.CSINodes, node)
}

// addVolume gives each volume a size of its own, because the scheduler chooses among equal ones by chance.
func (g *generator) addVolume(class string, phase corev1.PersistentVolumePhase) *corev1.PersistentVolume {
	name := fmt.Sprint("volume-", len(g.storage.Volumes))
	size := g.size()
	size.Add(*resource.NewQuantity(int64(len(g.storage.Volumes))<<20, resource.BinarySI))
	v := &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"disk": pick(g, "fast", "slow")}},
		Spec: corev1.PersistentVolumeSpec{
			StorageClassName: class,
			Capacity:         corev1.ResourceList{corev1.ResourceStorage: size},
			AccessModes:      []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
		},
		Status: corev1.PersistentVolumeStatus{Phase: phase},
	}
	if g.chance(15) {
		v.Spec.HostPath = &corev1.HostPathVolumeSource{Path: "/data"}
	} else {
		// Several volumes may stand for one disk, which takes one slot.
		v.Spec.CSI = &corev1.CSIPersistentVolumeSource{
			Driver:       pick(g, blockDriver, blockDriver, blockDriver, lvmDriver),
			VolumeHandle: pick(g, name, name, "shared"),
		}
	}
	if g.chance(25) {
		key := pick(g, zone, zone, region, corev1.LabelFailureDomainBetaZone, corev1.LabelFailureDomainBetaRegion)
		v.Labels[key] = pick(g, g.nodeValue(key), g.nodeValue(key), g.nodeValue(key)+"__"+g.nodeValue(key), "")
	}
	if g.chance(25) || phase == corev1.VolumeAvailable && g.chance(60) {
		v.Spec.NodeAffinity = &corev1.VolumeNodeAffinity{Required: g.nodeSelector()}
	}
	g.storage.Volumes = append(g.storage.Volumes, v)
	return v
}

func (g *generator) addFreeVolume(class string) *corev1.PersistentVolume {
	v := g.addVolume(class, pick(
		g,
		corev1.VolumeAvailable,
		corev1.VolumeAvailable,
		corev1.VolumeAvailable,
		corev1.VolumeAvailable,
		corev1.VolumeReleased,
	))
	if g.chance(30) {
		v.Spec.AccessModes = append(v.Spec.AccessModes, corev1.ReadWriteMany)
	}
	if g.chance(10) {
		v.Spec.VolumeMode = new(corev1.PersistentVolumeBlock)
	}
	if g.chance(8) {
		v.DeletionTimestamp = &metav1.Time{}
	}
	return v
}

func (g *generator) addUnboundClaim(
	namespace, name, class string,
	mode corev1.PersistentVolumeAccessMode,
) *corev1.PersistentVolumeClaim {
	claim := &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: namespace, Annotations: map[string]string{}},
		Spec: corev1.PersistentVolumeClaimSpec{
			StorageClassName: &class,
			AccessModes:      []corev1.PersistentVolumeAccessMode{mode},
			Resources: corev1.VolumeResourceRequirements{
				Requests: corev1.ResourceList{corev1.ResourceStorage: g.size()},
			},
		},
	}
	g.storage.Claims = append(g.storage.Claims, claim)
	return claim
}

// addClaim adds a claim that is bound, waits for its first pod, or is of use to no pod.
func (g *generator) addClaim(namespace, name string) *corev1.PersistentVolumeClaim {
	mode := pick(
		g,
		corev1.ReadWriteOnce,
		corev1.ReadWriteOnce,
		corev1.ReadWriteOnce,
		corev1.ReadWriteOnce,
		corev1.ReadWriteMany,
		corev1.ReadWriteOncePod,
	)
	claim := g.addUnboundClaim(namespace, name, immediateClass, mode)
	switch draw := g.IntN(100); {
	case draw < 48:
		g.bind(claim)
	case draw < 92:
		g.delay(claim)
	default:
		g.spoil(claim)
	}
	return claim
}

func (g *generator) bind(claim *corev1.PersistentVolumeClaim) {
	v := g.addVolume(immediateClass, corev1.VolumeBound)
	v.Spec.ClaimRef = &corev1.ObjectReference{Namespace: claim.Namespace, Name: claim.Name}
	claim.Spec.VolumeName = v.Name
	claim.Annotations[volumehelper.AnnBindCompleted] = "yes"
}

func (g *generator) delay(claim *corev1.PersistentVolumeClaim) {
	class := pick(g, waitingClass, zonalClass, lvmClass, staticClass, staticClass)
	claim.Spec.StorageClassName = &class
	if g.chance(10) {
		claim.Spec.StorageClassName = nil
		claim.Annotations[corev1.BetaStorageClassAnnotation] = class
	}
	if g.chance(12) {
		claim.Annotations[volumehelper.AnnSelectedNode] = g.nodeName()
	}
	if g.chance(15) {
		claim.Spec.Selector = matching("disk", "fast")
	}
	if g.chance(5) {
		claim.Spec.VolumeMode = new(corev1.PersistentVolumeBlock)
	}
	if g.chance(20) {
		// The volume is reserved for this claim, or for an earlier one of its name.
		reserved := g.addFreeVolume(class)
		reserved.Status.Phase = corev1.VolumeAvailable
		reserved.Spec.ClaimRef = &corev1.ObjectReference{Namespace: claim.Namespace, Name: claim.Name}
		if g.chance(25) {
			reserved.Spec.ClaimRef.UID = "earlier"
		}
	}
}

func (g *generator) spoil(claim *corev1.PersistentVolumeClaim) {
	switch g.IntN(6) {
	case 0:
		g.bind(claim)
		claim.DeletionTimestamp = &metav1.Time{}
	case 1:
		g.bind(claim)
		claim.Status.Phase = corev1.ClaimLost
	case 2:
		g.bind(claim)
		claim.Spec.VolumeName = "missing"
	case 3:
		g.bind(claim)
		claim.Spec.StorageClassName = new(pick(g, immediateClass, waitingClass))
		delete(claim.Annotations, volumehelper.AnnBindCompleted)
	default:
		claim.Spec.StorageClassName = pick(g, new(immediateClass), new(immediateClass), new("missing"), nil)
	}
}

func mount(p *corev1.Pod, source corev1.VolumeSource) (name string) {
	name = fmt.Sprint("data-", len(p.Spec.Volumes))
	p.Spec.Volumes = append(p.Spec.Volumes, corev1.Volume{Name: name, VolumeSource: source})
	return name
}

func claimed(name string) corev1.VolumeSource {
	return corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: name}}
}

// addClaims mounts new claims, those of other pods, and now and then one that does not exist.
func (g *generator) addClaims(p *corev1.Pod) {
	for range pick(g, 1, 1, 2) {
		others := slices.DeleteFunc(slices.Clone(g.storage.Claims), func(c *corev1.PersistentVolumeClaim) bool {
			mounted := slices.ContainsFunc(p.Spec.Volumes, func(v corev1.Volume) bool {
				return v.PersistentVolumeClaim != nil && v.PersistentVolumeClaim.ClaimName == c.Name
			})
			// The API server refuses a pod that names the claim of its own ephemeral volume.
			return c.Namespace != p.Namespace || strings.HasPrefix(c.Name, p.Name+"-") ||
				mounted && c.Spec.VolumeName == ""
		})
		name := fmt.Sprint("claim-", len(g.storage.Claims))
		switch draw := g.IntN(100); {
		case draw < 3:
			name = "missing"
		case draw < 35 && len(others) > 0:
			name = pick(g, others...).Name
		default:
			g.addClaim(p.Namespace, name)
		}
		mount(p, claimed(name))
	}
	if g.chance(15) {
		g.addEphemeral(p)
	}
	if g.chance(15) {
		mount(p, pick(
			g,
			corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}},
			corev1.VolumeSource{CSI: &corev1.CSIVolumeSource{Driver: blockDriver}},
		))
	}
}

func (g *generator) addEphemeral(p *corev1.Pod) {
	template := &corev1.PersistentVolumeClaimTemplate{Spec: corev1.PersistentVolumeClaimSpec{
		AccessModes: []corev1.PersistentVolumeAccessMode{
			corev1.ReadWriteOnce,
		},
		Resources: corev1.VolumeResourceRequirements{Requests: resources("storage", "1Gi")},
	}}
	name := p.Name + "-" + mount(
		p,
		corev1.VolumeSource{Ephemeral: &corev1.EphemeralVolumeSource{VolumeClaimTemplate: template}},
	)
	if g.chance(8) {
		return
	}
	// A resident always owns its claim, as it could not have been scheduled otherwise.
	if claim := g.addClaim(p.Namespace, name); g.chance(90) || p.Spec.NodeName != "" {
		claim.OwnerReferences = []metav1.OwnerReference{
			{APIVersion: "v1", Kind: "Pod", Name: p.Name, Controller: new(true)},
		}
	}
}

// addAttachments attaches some residents' volumes to their nodes, and some volumes to nodes that may have no pod of
// theirs.
func (g *generator) addAttachments() {
	attach := func(volume, node string) {
		g.storage.Attachments = append(g.storage.Attachments, &storagev1.VolumeAttachment{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("attachment-", len(g.storage.Attachments))},
			Spec: storagev1.VolumeAttachmentSpec{
				Attacher: blockDriver,
				NodeName: node,
				Source:   storagev1.VolumeAttachmentSource{PersistentVolumeName: &volume},
			},
		})
	}
	for _, claim := range g.storage.Claims {
		if claim.Spec.VolumeName == "" {
			continue
		}
		user := slices.IndexFunc(g.residents, func(p *corev1.Pod) bool {
			return slices.ContainsFunc(p.Spec.Volumes, func(v corev1.Volume) bool {
				return v.PersistentVolumeClaim != nil && v.PersistentVolumeClaim.ClaimName == claim.Name
			})
		})
		if user >= 0 && g.chance(60) {
			attach(claim.Spec.VolumeName, g.residents[user].Spec.NodeName)
		} else if g.chance(25) {
			attach(claim.Spec.VolumeName, g.nodeName())
		}
	}
}
