package output

import (
	"bytes"
	"fmt"
	"io"
	"math"
	"os"
	"strings"
	"text/tabwriter"
	"unicode/utf8"

	"golang.org/x/term"
)

// Width is the number of columns that text is fitted to.
const Width = 100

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

// Page collects what people read: on a terminal, in Markdown or in HTML. All of its text passes through Safe.
type Page struct {
	text   bytes.Buffer
	colour bool
	// indent is what a terminal has before each line.
	indent string
	// markdown is set for that format, and inList while the document ends in a list.
	markdown, inList bool
	// html is nil in the other formats. It is the element that the next one goes into.
	html *element
}

// Row is one line of a table.
type Row struct {
	Style Style
	Cells []string
	// Bar, unless it is nil, is drawn as one more cell.
	Bar *Bar
}

// Bar is a length, a part of which is solid. Both are parts of the longest that a bar can be.
type Bar struct{ Solid, All float64 }

func (b Bar) String() string {
	const width = 24
	cells := func(part float64) int { return int(math.Ceil(width * min(max(part, 0), 1))) }
	return strings.Repeat("█", cells(b.Solid)) + strings.Repeat("░", max(cells(b.All)-cells(b.Solid), 0))
}

// IsDocument reports whether the page is one to keep, which has room for more than a terminal.
func (p *Page) IsDocument() bool { return p.markdown || p.html != nil }

// Titlef gives a document its title. A terminal shows none.
func (p *Page) Titlef(format string, args ...any) {
	title := fmt.Sprintf(format, args...)
	if p.markdown {
		p.block("# " + markdownText(title))
	} else if p.html != nil {
		p.html.Text = Safe(title)
	}
}

// Linef adds one line, which in a document is a paragraph or a heading.
func (p *Page) Linef(style Style, format string, args ...any) {
	line := fmt.Sprintf(format, args...)
	switch {
	case p.markdown:
		p.block(map[Style]string{Heading: "## "}[style] + markdownText(line))
	case p.html != nil:
		p.html.add(element{Kind: paragraph, Style: style, Text: Safe(line)})
	default:
		line = strings.TrimRight(p.indent+Safe(line), " ")
		if p.colour && style != Plain {
			line = "\x1b[" + string(style) + "m" + line + "\x1b[0m"
		}
		p.text.WriteString(line + "\n")
	}
}

// Paragraphf is [Page.Linef] for text that a terminal gets in lines of at most [Width].
func (p *Page) Paragraphf(style Style, format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	if p.IsDocument() {
		p.Linef(style, "%s", text)
		return
	}
	p.wrap(style, "", text)
}

// wrap puts a bullet before the first line, and as many spaces before the others.
func (p *Page) wrap(style Style, bullet, text string) {
	line := ""
	for word := range strings.FieldsSeq(Safe(text)) {
		if line != "" && utf8.RuneCountInString(p.indent+bullet+line+word) > Width {
			p.Linef(style, "%s%s", bullet, line)
			bullet = strings.Repeat(" ", len(bullet))
			line = ""
		}
		line += word + " "
	}
	p.Linef(style, "%s%s", bullet, line)
}

// Section adds a heading, and all that draw adds as its body.
func (p *Page) Section(heading string, draw func()) {
	if outer := p.html; outer != nil {
		p.html = &element{Kind: section, Text: Safe(heading)}
		draw()
		outer.add(*p.html)
		p.html = outer
		return
	}
	p.Blank()
	p.Linef(Heading, "%s", heading)
	p.indent = "   "
	draw()
	p.indent = ""
}

// Itemf adds an item of a list.
func (p *Page) Itemf(style Style, format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	switch {
	case p.html != nil:
		p.html.addItem(element{Style: style, Text: Safe(text)})
	case p.markdown && p.inList:
		p.text.WriteString("- " + markdownText(text) + "\n")
	case p.markdown:
		p.block("- " + markdownText(text))
		p.inList = true
	default:
		p.Linef(style, "%s%s", "  "[min(len(p.indent), 2):], text)
	}
}

// Notes adds a list of sentences, which a terminal gets in lines of at most [Width].
func (p *Page) Notes(style Style, texts []string) {
	for _, text := range texts {
		if p.IsDocument() {
			p.Itemf(style, "%s", text)
		} else {
			p.wrap(style, "- ", text)
		}
	}
}

// Commands adds lines for a shell.
func (p *Page) Commands(lines []string) { p.code("$ ", "", lines) }

// Code adds lines for a file.
func (p *Page) Code(lines []string) { p.code("", "", lines) }

// FoldedCode is [Page.Code] for so many lines that HTML shows only a summary until that is clicked.
func (p *Page) FoldedCode(summary string, lines []string) { p.code("", summary, lines) }

func (p *Page) code(prompt, summary string, lines []string) {
	switch {
	case len(lines) == 0:
	case p.markdown:
		p.block(fenced(lines))
	case p.html != nil:
		p.html.add(element{Kind: code, Text: Safe(summary), Cells: allSafe(lines)})
	default:
		for _, line := range lines {
			p.Linef(Plain, "%s%s%s", "   "[len(p.indent):], prompt, line)
		}
	}
}

func allSafe(texts []string) []string {
	safe := make([]string, len(texts))
	for i, text := range texts {
		safe[i] = Safe(text)
	}
	return safe
}

// Blank adds an empty line. A document has its own.
func (p *Page) Blank() {
	if !p.IsDocument() {
		p.text.WriteByte('\n')
	}
}

// Table adds aligned columns. An empty cell shows as a dash, so that awk counts the columns right.
func (p *Page) Table(header []string, rows []Row) {
	if p.markdown {
		p.block(markdownTable(header, rows))
		return
	}
	if p.html != nil {
		p.html.add(htmlTable(header, rows))
		return
	}
	rows = append([]Row{{Style: Heading, Cells: header}}, rows...)

	var aligned strings.Builder
	columns := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := allSafe(row.texts())
		for i, cell := range cells {
			if cell == "" {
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

func (r Row) texts() []string {
	if r.Bar == nil {
		return r.Cells
	}
	return append(r.Cells[:len(r.Cells):len(r.Cells)], r.Bar.String())
}

// IsTerminal reports whether a writer is one that takes escape codes.
func IsTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb"
}

func wantsColour(w io.Writer) bool { return IsTerminal(w) && os.Getenv("NO_COLOR") == "" }
