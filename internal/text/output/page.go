package output

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"

	"golang.org/x/term"
)

// Style is how a line looks on a terminal. Its value is the ANSI code.
type Style string

// The styles.
const (
	Plain   Style = ""
	Heading Style = "1"
	Faint   Style = "2"
	Bad     Style = "31"
	Good    Style = "32"
	Warning Style = "33"
)

// Page collects text for people. All of it passes through Safe.
type Page struct {
	text   bytes.Buffer
	colour bool
	// markdown is set for a document, and inList while that ends in a list.
	markdown, inList bool
}

// Row is one line of a table.
type Row struct {
	Style Style
	Cells []string
}

// Titlef gives a document its title. A terminal shows none.
func (p *Page) Titlef(format string, args ...any) {
	if p.markdown {
		p.block("# " + markdownText(fmt.Sprintf(format, args...)))
	}
}

// Linef adds one line, which in a document is a paragraph or a heading.
func (p *Page) Linef(style Style, format string, args ...any) {
	if p.markdown {
		p.block(map[Style]string{Heading: "## "}[style] + markdownText(fmt.Sprintf(format, args...)))
		return
	}
	line := strings.TrimRight(Safe(fmt.Sprintf(format, args...)), " ")
	if p.colour && style != Plain {
		line = "\x1b[" + string(style) + "m" + line + "\x1b[0m"
	}
	p.text.WriteString(line + "\n")
}

// Itemf adds an item of a list.
func (p *Page) Itemf(style Style, format string, args ...any) {
	if !p.markdown {
		p.Linef(style, "  "+format, args...)
	} else if item := "- " + markdownText(fmt.Sprintf(format, args...)); p.inList {
		p.text.WriteString(item + "\n")
	} else {
		p.block(item)
		p.inList = true
	}
}

// Commands adds lines for a shell.
func (p *Page) Commands(lines []string) { p.code("   $ ", lines) }

// Code adds lines for a file.
func (p *Page) Code(lines []string) { p.code("   ", lines) }

func (p *Page) code(prefix string, lines []string) {
	if p.markdown && len(lines) > 0 {
		p.block(fenced(lines))
		return
	}
	for _, line := range lines {
		p.Linef(Plain, "%s%s", prefix, line)
	}
}

// Blank adds an empty line. A document has its own.
func (p *Page) Blank() {
	if !p.markdown {
		p.text.WriteByte('\n')
	}
}

// Table adds aligned columns. An empty cell shows as a dash, so that awk counts the columns right.
func (p *Page) Table(header []string, rows []Row) {
	if p.markdown {
		p.block(markdownTable(header, rows))
		return
	}
	rows = append([]Row{{Style: Heading, Cells: header}}, rows...)

	var aligned strings.Builder
	columns := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row.Cells))
		for i, cell := range row.Cells {
			if cells[i] = Safe(cell); cell == "" {
				cells[i] = "-"
			}
		}
		_, _ = fmt.Fprintln(columns, strings.Join(cells, "\t"))
	}
	_ = columns.Flush() // a strings.Builder cannot fail

	// Colour comes after alignment, which would count the codes as text.
	lines := strings.Split(aligned.String(), "\n")
	for i, row := range rows {
		p.Linef(row.Style, "%s", lines[i])
	}
}

func wantsColour(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd())) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
}
