package pooltags

import (
	"slices"
	"strconv"
)

// LocalStorage is a value of the tag evict-local-storage. It says which emptyDirs may be lost with their node.
type LocalStorage string

// The values.
const (
	EvictNone LocalStorage = "none"
	// EvictTemporary covers those that are mounted only at or under /tmp, /var/tmp, /run or /var/run.
	EvictTemporary LocalStorage = "tmp"
	EvictAll       LocalStorage = "all"
)

func localStorage(place **LocalStorage) field {
	parse := func(text string) (LocalStorage, bool) {
		return LocalStorage(text), slices.Contains([]LocalStorage{EvictNone, EvictTemporary, EvictAll},
			LocalStorage(text))
	}
	format := func(value LocalStorage) string { return string(value) }
	return bind(field{key: EvictLocalStorage, wants: "none, tmp or all", example: "tmp"}, place, parse, format)
}

// SpareRoom is a value of the tag spare. The zero value keeps no room.
type SpareRoom struct {
	// Auto sizes the room by the workloads' rollouts, their HorizontalPodAutoscalers and their history.
	Auto bool
	// Percent is of what the pods of the pool and its siblings request.
	Percent int
}

// IsZero reports whether no room is kept.
func (r SpareRoom) IsZero() bool { return r == SpareRoom{} }

func (r SpareRoom) String() string {
	if r.Auto {
		return "auto"
	}
	return strconv.Itoa(r.Percent)
}

func spareRoom(place **SpareRoom) field {
	parse := func(text string) (SpareRoom, bool) {
		if text == "auto" {
			return SpareRoom{Auto: true}, true
		}
		percent, err := strconv.ParseUint(text, 10, 31)
		return SpareRoom{Percent: int(percent)}, err == nil && percent <= 100
	}
	f := field{key: Spare, wants: "auto, or a percent as a whole number from 0 to 100", example: "auto"}
	return bind(f, place, parse, SpareRoom.String)
}
