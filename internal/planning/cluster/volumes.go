package cluster

import (
	"cmp"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/doks-autoscaler/doks-autoscaler/internal/objects"
)

// The annotations with which Kubernetes records a claim's binding.
const (
	bindCompleted = "pv.kubernetes.io/bind-completed"
	selectedNode  = "volume.kubernetes.io/selected-node"
)

// volume is one of a pod's claims, as far as it bears on the choice of a node.
type volume struct {
	claim *corev1.PersistentVolumeClaim
	// bound is nil for a claim that waits for its first pod.
	bound *corev1.PersistentVolume
	id    volumeID
	// reaches reports whether a node can have the volume. It is nil if any can.
	reaches func(*Node) bool
	// ephemeral is set if the pod's successor gets a new volume, and exclusive if only one pod may use this one.
	ephemeral, exclusive bool
	// waits is set if the claim is to be bound once the pod has a node.
	waits bool
}

// volumeID names a volume that takes one of a node's slots. It is zero for any other.
type volumeID struct{ driver, handle string }

// storage is the cluster's storage objects by name.
type storage struct {
	unread  bool
	claims  map[types.NamespacedName]*corev1.PersistentVolumeClaim
	volumes map[string]*corev1.PersistentVolume
	classes map[string]*storagev1.StorageClass
	// unclaimed holds the volumes that no claim is bound to yet, by class and in order of size.
	unclaimed map[string][]*corev1.PersistentVolume
	// capacities is by class, and has an entry only for the drivers that report them.
	capacities map[string][]*storagev1.CSIStorageCapacity
	// limits and attached are by node. lowest holds the lowest limit of each driver, which a new node is taken to have.
	limits   map[string]map[string]int64
	lowest   map[string]int64
	attached map[string][]volumeID
	// attachedNames also holds the volumes that take no slot.
	attachedNames map[string][]string
	// users counts the placed pods of each exclusive claim.
	users map[*corev1.PersistentVolumeClaim]int
}

func newStorage(o *objects.Storage) storage {
	if o == nil {
		return storage{unread: true}
	}
	s := storage{
		claims:        map[types.NamespacedName]*corev1.PersistentVolumeClaim{},
		volumes:       map[string]*corev1.PersistentVolume{},
		classes:       map[string]*storagev1.StorageClass{},
		unclaimed:     map[string][]*corev1.PersistentVolume{},
		capacities:    map[string][]*storagev1.CSIStorageCapacity{},
		limits:        map[string]map[string]int64{},
		lowest:        map[string]int64{},
		attached:      map[string][]volumeID{},
		attachedNames: map[string][]string{},
		users:         map[*corev1.PersistentVolumeClaim]int{},
	}
	for _, claim := range o.Claims {
		s.claims[types.NamespacedName{Namespace: claim.Namespace, Name: claim.Name}] = claim
	}
	for _, v := range o.Volumes {
		s.volumes[v.Name] = v
		if v.Status.Phase == corev1.VolumeAvailable && v.DeletionTimestamp == nil {
			s.unclaimed[v.Spec.StorageClassName] = append(s.unclaimed[v.Spec.StorageClassName], v)
		}
	}
	for _, free := range s.unclaimed {
		slices.SortFunc(free, func(a, b *corev1.PersistentVolume) int {
			return cmp.Or(a.Spec.Capacity.Storage().Cmp(*b.Spec.Capacity.Storage()), cmp.Compare(a.Name, b.Name))
		})
	}
	for _, class := range o.Classes {
		s.classes[class.Name] = class
		if slices.ContainsFunc(o.Drivers, func(d *storagev1.CSIDriver) bool {
			return d.Name == class.Provisioner && d.Spec.StorageCapacity != nil && *d.Spec.StorageCapacity
		}) {
			s.capacities[class.Name] = slices.DeleteFunc(
				slices.Clone(o.Capacities),
				func(c *storagev1.CSIStorageCapacity) bool { return c.StorageClassName != class.Name },
			)
		}
	}
	s.readLimits(o)
	return s
}

func (s *storage) readLimits(o *objects.Storage) {
	for _, node := range o.CSINodes {
		s.limits[node.Name] = map[string]int64{}
		for _, driver := range node.Spec.Drivers {
			if driver.Allocatable != nil && driver.Allocatable.Count != nil {
				limit := int64(*driver.Allocatable.Count)
				s.limits[node.Name][driver.Name] = limit
				if lowest, known := s.lowest[driver.Name]; !known || limit < lowest {
					s.lowest[driver.Name] = limit
				}
			}
		}
	}
	for _, a := range o.Attachments {
		node := a.Spec.NodeName
		name := *cmp.Or(a.Spec.Source.PersistentVolumeName, &a.Name)
		s.attachedNames[node] = append(s.attachedNames[node], name)
		if s.volumes[name] != nil && s.volumes[name].Spec.CSI != nil {
			s.attached[node] = append(
				s.attached[node],
				s.slotFor(a.Spec.Attacher, s.volumes[name].Spec.CSI.VolumeHandle),
			)
		}
	}
}

// slotFor returns zero for a driver that no node limits.
func (s *storage) slotFor(driver, handle string) volumeID {
	if _, limited := s.lowest[driver]; !limited {
		return volumeID{}
	}
	return volumeID{driver, handle}
}

// slots returns a node's limits as resources.
func (s *storage) slots(limits map[string]int64) (slots Resources) {
	for driver := range s.lowest {
		limit, limited := limits[driver]
		if !limited {
			limit = math.MaxInt32
		}
		slots = slots.plus(slotsOf(driver), limit)
	}
	return slots
}

// addAttachments takes a slot for each volume that is attached to a node, as that may outlast its pod.
func (s *storage) addAttachments(n *Node) {
	for _, id := range s.attached[n.Name] {
		if id.driver != "" && n.volumes[id] == 0 {
			n.count(&Pod{Requests: Resources{}.plus(slotsOf(id.driver), 1), volumes: []volume{{id: id}}}, 1)
		}
	}
}

// resolve finds a pod's volumes, and adds their slots to its requests.
func (s *storage) resolve(p *Pod) {
	if s.unread {
		return
	}
	for _, source := range p.Spec.Volumes {
		name := p.Name + "-" + source.Name
		if source.PersistentVolumeClaim != nil {
			name = source.PersistentVolumeClaim.ClaimName
		} else if source.Ephemeral == nil {
			continue
		}
		v := volume{
			claim:     s.claims[types.NamespacedName{Namespace: p.Namespace, Name: name}],
			ephemeral: source.Ephemeral != nil,
		}
		if fault := s.bind(&v, p); fault != "" {
			p.ClaimFault = cmp.Or(p.ClaimFault, "volume claim "+name+" "+fault)
		}
		if v.claim == nil || slices.ContainsFunc(p.volumes, func(other volume) bool { return other.claim == v.claim }) {
			continue
		}
		// Two claims may lead to one disk, which takes one slot.
		if slices.ContainsFunc(p.volumes, func(other volume) bool { return other.id == v.id }) {
			v.id = volumeID{}
		}
		p.volumes = append(p.volumes, v)
		if v.id.driver != "" {
			p.Requests = p.Requests.plus(slotsOf(v.id.driver), 1)
		}
	}
	s.reachClaims(p.volumes)
}

// bind fills in a volume from its claim, and says what keeps the claim from every node, if anything does.
func (s *storage) bind(v *volume, p *Pod) (fault string) {
	claim := v.claim
	if claim == nil {
		return "does not exist"
	}
	// The scheduler neither counts nor checks the users of an ephemeral volume.
	v.exclusive = !v.ephemeral && slices.Contains(claim.Spec.AccessModes, corev1.ReadWriteOncePod)
	v.bound = s.volumes[claim.Spec.VolumeName]
	class := s.classes[classOf(claim)]
	switch {
	case v.bound != nil && v.bound.Spec.CSI != nil:
		v.id = s.slotFor(v.bound.Spec.CSI.Driver, v.bound.Spec.CSI.VolumeHandle)
	case v.bound == nil && class != nil:
		v.id = s.slotFor(class.Provisioner, claim.Namespace+"/"+claim.Name)
	}
	switch _, complete := claim.Annotations[bindCompleted]; {
	case claim.DeletionTimestamp != nil:
		return "is being deleted"
	case claim.Status.Phase == corev1.ClaimLost, claim.Spec.VolumeName != "" && v.bound == nil:
		return "names the volume " + claim.Spec.VolumeName + ", which does not exist"
	case v.ephemeral && !metav1.IsControlledBy(claim, p.Pod):
		return "does not belong to the pod"
	case v.bound != nil && complete:
		v.reaches = reachOfVolume(v)
	case v.bound != nil, !bindsLate(class):
		return "is not bound to a volume"
	default:
		v.waits = true
	}
	return ""
}

func bindsLate(class *storagev1.StorageClass) bool {
	return class != nil && class.VolumeBindingMode != nil &&
		*class.VolumeBindingMode == storagev1.VolumeBindingWaitForFirstConsumer
}

func classOf(claim *corev1.PersistentVolumeClaim) string {
	if name, set := claim.Annotations[corev1.BetaStorageClassAnnotation]; set || claim.Spec.StorageClassName == nil {
		return name
	}
	return *claim.Spec.StorageClassName
}

func (s *storage) count(p *Pod, by int) {
	for _, v := range p.volumes {
		if v.exclusive {
			s.users[v.claim] += by
		}
	}
}

// claimInUse returns an exclusive claim of a pod that another pod has, or nil.
func (s *storage) claimInUse(p *Pod) *corev1.PersistentVolumeClaim {
	for _, v := range p.volumes {
		if v.exclusive && s.users[v.claim] > 0 {
			return v.claim
		}
	}
	return nil
}

// unreachableVolume returns a volume of a pod that a node cannot have, or nil.
func unreachableVolume(p *Pod, n *Node) *volume {
	for i := range p.volumes {
		if v := &p.volumes[i]; v.reaches != nil && !v.reaches(n) {
			return v
		}
	}
	return nil
}

// KnowsVolumes reports whether the storage objects could be read.
func (s *Snapshot) KnowsVolumes() bool { return !s.storage.unread }

// AttachedTo returns the names of the volumes that are attached to a node, without those of the pods that come with it.
func (s *Snapshot) AttachedTo(n *Node) []string {
	return slices.DeleteFunc(slices.Clone(s.storage.attachedNames[n.Name]), func(name string) bool {
		return slices.ContainsFunc(n.Pods, func(p *Pod) bool {
			return p.PerNode &&
				slices.ContainsFunc(p.volumes, func(v volume) bool { return v.claim.Spec.VolumeName == name })
		})
	})
}
