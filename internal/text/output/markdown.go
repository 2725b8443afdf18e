package output

import (
	"regexp"
	"strings"
)

// block adds a part of a document, apart from the one before.
func (p *Page) block(text string) {
	p.inList = false
	if p.text.Len() > 0 {
		p.text.WriteByte('\n')
	}
	p.text.WriteString(text + "\n")
}

var (
	// These begin markup, HTML, mathematics or a mention anywhere in a line.
	inlineMarkup = regexp.MustCompile("[\\\\`*_\\[\\]<>|~&#$@]")
	// A link needs no markup after these.
	autolink = regexp.MustCompile(`(?i)://|\bwww\.`)
	// These begin a list or underline a heading at the start of a line.
	blockMarkup = regexp.MustCompile(`^[-+=]|^\d+[.)]( |$)`)
)

// markdownText returns text that shows as it is.
func markdownText(s string) string {
	s = inlineMarkup.ReplaceAllString(strings.TrimSpace(Safe(s)), `\$0`)
	s = autolink.ReplaceAllStringFunc(s, escapePunctuation)
	return blockMarkup.ReplaceAllStringFunc(s, escapePunctuation)
}

func escapePunctuation(s string) string {
	i := strings.IndexAny(s, ":.)-+=")
	return s[:i] + `\` + s[i:]
}

func markdownTable(header []string, rows []Row) string {
	line := func(cells []string) (text string) {
		for _, cell := range cells {
			text += "| " + markdownText(cell) + " "
		}
		return text + "|"
	}
	lines := []string{line(header), strings.Repeat("|---", len(header)) + "|"}
	for _, row := range rows {
		lines = append(lines, line(row.texts()))
	}
	return strings.Join(lines, "\n")
}

// fenced takes a fence that is longer than any in the lines.
func fenced(lines []string) string {
	var code strings.Builder
	for _, line := range lines {
		code.WriteString(Safe(line) + "\n")
	}
	fence := "```"
	for strings.Contains(code.String(), fence) {
		fence += "`"
	}
	return fence + "\n" + code.String() + fence
}
