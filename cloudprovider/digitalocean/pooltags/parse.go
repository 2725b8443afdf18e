package pooltags

import (
	"fmt"
	"slices"
	"strings"

	"github.com/doks-autoscaler/doks-autoscaler/internal/text/suggest"
)

// Problem is one thing wrong with a pool's tags.
type Problem struct {
	// Tag is the tag as it was written.
	Tag string
	// Key is the key that the tag has, or the nearest one if it has an unknown key.
	Key        Key
	Cause, Fix string
}

func (p Problem) String() string { return fmt.Sprintf("tag %q: %s; %s", p.Tag, p.Cause, p.Fix) }

// Problems is the error that Parse returns: everything wrong with one pool's tags.
type Problems []Problem

func (ps Problems) Error() string {
	lines := make([]string, len(ps))
	for i, p := range ps {
		lines[i] = p.String()
	}
	return strings.Join(lines, ". ")
}

// Parse reads the tags under our prefixes and ignores all others. It never repairs a value.
// With an error, which is of type Problems, the settings hold what was readable and unambiguous.
func Parse(tags []string) (Settings, error) {
	p := parser{source: map[Key]string{}, broken: map[Key]bool{}}
	p.fields = p.settings.fields()
	// Sorted, so that the result does not depend on the order in which the API lists them.
	for _, tag := range slices.Sorted(slices.Values(tags)) {
		p.read(tag)
	}
	for _, f := range p.fields {
		if p.broken[f.key] {
			f.clear()
		}
	}
	p.checkLimits()
	if len(p.problems) > 0 {
		return p.settings, p.problems
	}
	return p.settings, nil
}

type parser struct {
	settings Settings
	fields   []field
	source   map[Key]string // the tag that set each key
	broken   map[Key]bool
	problems Problems
}

func (p *parser) report(tag string, key Key, cause, fix string) {
	p.problems = append(p.problems, Problem{Tag: tag, Key: key, Cause: cause, Fix: fix})
}

func (p *parser) read(tag string) {
	prefix, name, value := Split(tag)
	if prefix == "" {
		return
	}
	i := slices.IndexFunc(p.fields, func(f field) bool { return f.key == name })
	if i < 0 {
		nearest := p.nearest(name)
		p.report(tag, nearest, fmt.Sprintf("%q is an unknown key", name),
			fmt.Sprintf("did you mean %s%s? Correct or remove the tag", prefix, nearest))
		return
	}
	f := p.fields[i]
	before := f.get()
	switch {
	case !f.set(value):
		p.broken[f.key] = true
		p.report(tag, f.key, fmt.Sprintf("%s must be %s", f.key, f.wants),
			fmt.Sprintf("replace it with a tag such as %s%s:%s", prefix, f.key, f.example))
	case before != "" && before != f.get() && !f.key.Repeats():
		p.broken[f.key] = true
		p.report(tag, f.key, fmt.Sprintf("it conflicts with tag %q", p.source[f.key]), "remove one of the two")
		p.source[f.key] = tag
	default:
		p.source[f.key] = tag
	}
}

func (p *parser) nearest(name Key) Key {
	keys := make([]Key, len(p.fields))
	for i, f := range p.fields {
		keys[i] = f.key
	}
	return suggest.Nearest(name, keys)
}

func (p *parser) checkLimits() {
	s := p.settings
	least, most := s.Limits()
	if least == 0 && !p.broken[ScaleToZero] && (s.ScaleToZero == nil || !*s.ScaleToZero) {
		prefix, _, _ := Split(p.source[Min])
		p.report(p.source[Min], Min, "min 0 lets the pool lose every node",
			fmt.Sprintf("confirm it with the tag %s%s:true, or raise min to 1", prefix, ScaleToZero))
	}
	// With other sizes, max caps money and not nodes, so smaller ones may outnumber it.
	if s.FamilyMin != nil && *s.FamilyMin > most && s.Sizes == "" && s.SizeFamilies == "" && !p.broken[Max] {
		p.report(
			p.source[FamilyMin],
			FamilyMin,
			fmt.Sprintf("family-min %d is above max %d, and no tag names another size", *s.FamilyMin, most),
			"lower family-min or raise max",
		)
	}
	if least <= most || p.broken[Min] || p.broken[Max] {
		return
	}
	switch {
	case s.Min == nil:
		p.report(p.source[Max], Max, fmt.Sprintf("max %d is below the default min of %d", most, least), "raise max")
	case s.Max == nil:
		p.report(
			p.source[Min],
			Min,
			fmt.Sprintf("min %d is above the default max of %d", least, most),
			"lower min or add a max tag",
		)
	default:
		p.report(
			p.source[Min],
			Min,
			fmt.Sprintf("min %d is above max %d (tag %q)", least, most, p.source[Max]),
			"lower min or raise max",
		)
	}
}
