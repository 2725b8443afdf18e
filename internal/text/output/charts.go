package output

import (
	"fmt"
	"math"
	"slices"
	"strconv"
)

// Figure is one of the few numbers that a page begins with. HTML shows its value large, and the other formats have the
// sentence.
type Figure struct{ Label, Value, Note, Sentence string }

// Figures adds some.
func (p *Page) Figures(all []Figure) {
	tiles := element{Kind: figures}
	for _, f := range all {
		switch {
		case p.html != nil:
			tiles.add(element{Cells: allSafe([]string{f.Label, f.Value, f.Note})})
		case p.markdown:
			p.Itemf(Plain, "%s", f.Sentence)
		default:
			p.Linef(Heading, "%s", f.Sentence)
		}
	}
	if p.html != nil {
		p.html.add(tiles)
	}
}

// shape is a column of a chart, or a box. Its lengths are in the units of its SVG, which is 100 high.
type shape struct {
	// Label is printed beside it, and Title shows when it is pointed at.
	Label, Title string
	Width        int
	Heights      []int
}

// Days adds a chart with a column for each day of a month so far. spell gives a value with its unit.
func (p *Page) Days(values []float64, spell func(float64) string) {
	if len(values) == 0 {
		return
	}
	highest := slices.Max(values)
	part := func(value float64) float64 { return max(value, 0) / max(highest, 1e-9) }
	if p.html == nil {
		levels := []rune("·▁▂▃▄▅▆▇█")
		chart := make([]rune, len(values))
		for i, value := range values {
			chart[i] = levels[int(math.Ceil(float64(len(levels)-1)*part(value)))]
		}
		p.Linef(Plain, "Days 1 to %d: %s (the highest is %s)", len(values), string(chart), spell(highest))
		return
	}
	chart := element{Kind: columns, Text: "The highest day is " + spell(highest) + "."}
	const leastDays = 28
	for i := range max(len(values), leastDays) {
		var column shape
		if day := i + 1; day == 1 || day%5 == 0 {
			column.Label = strconv.Itoa(day)
		}
		if i < len(values) {
			column.Title = fmt.Sprintf("Day %d: %s", i+1, spell(values[i]))
			column.Heights = []int{int(math.Ceil(100 * part(values[i])))}
		}
		chart.Shapes = append(chart.Shapes, column)
	}
	p.html.add(chart)
}

// Box is a node. Its width goes by its price, and it is filled by what pods request.
type Box struct {
	Title       string
	Monthly     float64
	CPU, Memory float64
}

// BoxGroup is the boxes that stand together under a label.
type BoxGroup struct {
	Label string
	Boxes []Box
}

// HasPictures reports whether the page can show boxes.
func (p *Page) HasPictures() bool { return p.html != nil }

// Boxes adds some groups under a caption. A box that costs fullPrice has the greatest width.
func (p *Page) Boxes(caption string, groups []BoxGroup, fullPrice float64) {
	const narrowest, widest = 10, 96
	height := func(part float64) int { return int(math.Round(100 * min(max(part, 0), 1))) }
	picture := element{Kind: boxes, Text: Safe(caption)}
	for _, group := range groups {
		drawn := element{Text: Safe(group.Label)}
		for _, box := range group.Boxes {
			width := max(int(widest*box.Monthly/max(fullPrice, 1)), narrowest)
			drawn.Shapes = append(drawn.Shapes, shape{
				Title:   Safe(box.Title),
				Width:   width,
				Heights: []int{height(box.CPU), height(box.Memory)},
			})
		}
		picture.add(drawn)
	}
	p.html.add(picture)
}
