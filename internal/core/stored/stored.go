// Package stored is the document that a provider keeps across restarts. People can edit it, so it is checked like any
// input.
package stored

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodetemplate"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
)

// Document is version 1 of the format. Add fields to it, and change none.
type Document struct {
	// Pools holds what each group's Nodes have shown, by group id, and Sizes what those of each size have, by slug.
	Pools map[string]nodetemplate.Learned `json:"pools"`
	Sizes map[string]corev1.ResourceList  `json:"sizes,omitempty"`
	// Creating holds the groups whose pool may just have been created, each with a Unix time.
	Creating map[string]int64 `json:"creating,omitempty"`
	// Open holds the orders that were given up, by group id.
	Open map[string]Open `json:"open,omitempty"`
	// Siblings holds the parent's UUID by that of each pool that we made, which outlasts a change of its name.
	Siblings map[string]string `json:"siblings,omitempty"`
	// BootSeconds holds how long the nodes of each group with min-during have taken from their order to their first
	// pod.
	BootSeconds map[string]int `json:"bootSeconds,omitempty"`
}

// LongestBoot bounds a boot time.
const LongestBoot = time.Hour

// Open is how many orders of a pool were given up. It says nothing once the pool has another count.
type Open struct {
	Count  int `json:"count"`
	Orders int `json:"orders"`
}

// Empty reports whether there is nothing to keep.
func (d Document) Empty() bool {
	return len(d.Pools)+len(d.Sizes)+len(d.Creating)+len(d.Open)+len(d.Siblings)+len(d.BootSeconds) == 0
}

// wire is a Document with its amounts as text, because the parser of quantities can run for ever on an exponent.
type wire struct {
	Document
	Pools map[string]struct {
		nodetemplate.Learned
		Allocatable amounts `json:"allocatable"`
	} `json:"pools"`
	Sizes map[string]amounts `json:"sizes"`
}

type amounts map[corev1.ResourceName]string

// Parse returns all that is sound in a document, and an error that names the rest.
func Parse(data []byte, now time.Time) (Document, error) {
	if len(data) == 0 {
		return Document{}, nil
	}
	var w wire
	// After a value of the wrong type, the others are still decoded.
	c := checker{errs: []error{json.Unmarshal(data, &w)}}
	d := w.Document
	d.Pools = map[string]nodetemplate.Learned{}
	d.Sizes = map[string]corev1.ResourceList{}
	for id, pool := range w.Pools {
		learned := pool.Learned
		learned.Allocatable = c.resources(pool.Allocatable)
		maps.DeleteFunc(learned.Labels, func(key, value string) bool {
			return c.drops(
				len(validation.IsQualifiedName(key))+len(validation.IsValidLabelValue(value)) > 0,
				"the label %.80q",
				key,
			)
		})
		maps.DeleteFunc(learned.Doubted, func(key string, at int64) bool {
			return c.drops(impossible(at, now), "the time of %.80q", key)
		})
		d.Pools[id] = learned
	}
	for slug, list := range w.Sizes {
		d.Sizes[slug] = c.resources(list)
	}
	maps.DeleteFunc(d.Creating, func(id string, at int64) bool {
		return c.drops(impossible(at, now), "the time at which %.80q was created", id)
	})
	maps.DeleteFunc(d.Open, func(id string, o Open) bool {
		return c.drops(o.Orders <= 0 || o.Orders > o.Count, "the open orders of %.80q", id)
	})
	maps.DeleteFunc(d.BootSeconds, func(id string, seconds int) bool {
		return c.drops(seconds <= 0 || seconds > int(LongestBoot.Seconds()), "the boot time of %.80q", id)
	})

	const mostNamed = 5
	errs := slices.DeleteFunc(c.errs, func(err error) bool { return err == nil })
	return d, errors.Join(errs[:min(len(errs), mostNamed)]...)
}

// impossible allows for a clock that runs a little ahead of ours.
func impossible(unix int64, now time.Time) bool {
	return unix <= 0 || unix > now.Add(time.Minute).Unix()
}

type checker struct{ errs []error }

func (c *checker) drops(wrong bool, what, name string) bool {
	if wrong {
		c.errs = append(c.errs, fmt.Errorf(what+" is invalid", name))
	}
	return wrong
}

func (c *checker) resources(texts amounts) corev1.ResourceList {
	list := corev1.ResourceList{}
	for name, text := range texts {
		var amount resource.Quantity
		if len(validation.IsQualifiedName(string(name))) == 0 {
			amount = doks.ParseQuantity(text)
		}
		// It must also be read back in the form in which it is written.
		if !c.drops(
			amount.IsZero() || new(doks.ParseQuantity(amount.String())).IsZero(),
			"the amount of %.80q",
			string(name),
		) {
			list[name] = amount
		}
	}
	return list
}
