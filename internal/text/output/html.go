package output

import (
	"bytes"
	_ "embed"
	"html/template"
)

//go:embed page.html
var pageTemplate string

// elementKind is what the template draws an element as.
type elementKind string

const (
	paragraph elementKind = "paragraph"
	section   elementKind = "section"
	list      elementKind = "list"
	code      elementKind = "code"
	table     elementKind = "table"
	figures   elementKind = "figures"
	columns   elementKind = "columns"
	boxes     elementKind = "boxes"
)

// element is a part of a page in HTML. Each kind uses some of the fields.
type element struct {
	Kind  elementKind
	Style Style
	Text  string
	// Cells holds those of a row, or the lines of code.
	Cells    []string
	Bar      *Bar
	Children []element
	// Shapes holds the columns of a chart, or the boxes of a group.
	Shapes []shape
}

func (e *element) add(child element) { e.Children = append(e.Children, child) }

func (e *element) addItem(item element) {
	if len(e.Children) == 0 || e.Children[len(e.Children)-1].Kind != list {
		e.add(element{Kind: list})
	}
	e.Children[len(e.Children)-1].add(item)
}

// Class is that of the style sheet for the element's style.
func (e element) Class() string {
	return map[Style]string{Heading: "heading", Faint: "faint", Bad: "bad", Good: "good", Warning: "warning"}[e.Style]
}

func htmlTable(header []string, rows []Row) element {
	t := element{Kind: table, Cells: allSafe(header)}
	for _, row := range rows {
		t.add(element{Style: row.Style, Cells: allSafe(row.Cells), Bar: row.Bar})
	}
	return t
}

func renderHTML(root *element) ([]byte, error) {
	percent := func(part float64) int { return int(100*min(max(part, 0), 1) + 0.5) }
	page, err := template.New("page").Funcs(template.FuncMap{"percent": percent}).Parse(pageTemplate)
	if err != nil {
		return nil, err
	}
	var text bytes.Buffer
	err = page.Execute(&text, root)
	return text.Bytes(), err
}
