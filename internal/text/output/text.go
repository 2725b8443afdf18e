// Package output prints for people and for scripts, and keeps names that came from an API
// from acting on a terminal or a shell.
package output

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/language"
	"golang.org/x/text/message"
)

// Safe returns s on one line, with everything that does not print written as a Go escape.
func Safe(s string) string {
	return escape(strings.ToValidUTF8(s, "\uFFFD"), func(r rune) string {
		return strings.Trim(strconv.QuoteRune(r), "'")
	})
}

// SafeLines is Safe for text that has line breaks of its own.
func SafeLines(s string) string {
	return perLine(s, Safe)
}

func perLine(s string, edit func(string) string) string {
	lines := strings.Split(s, "\n")
	for i, line := range lines {
		lines[i] = edit(line)
	}
	return strings.Join(lines, "\n")
}

func escape(s string, spell func(rune) string) string {
	var b strings.Builder
	for _, r := range s {
		if strconv.IsPrint(r) {
			b.WriteRune(r)
		} else {
			b.WriteString(spell(r))
		}
	}
	return b.String()
}

var plainWord = regexp.MustCompile(`^[A-Za-z0-9_/:.,@+-][A-Za-z0-9_/:.,@+=-]*$`)

// Command joins words into a line that a shell splits into exactly those words.
func Command(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = quote(word)
	}
	return strings.Join(quoted, " ")
}

func quote(word string) string {
	if plainWord.MatchString(word) {
		return word
	}
	if Safe(word) == word {
		return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	// No quote is left inside, so a shell that lacks $'...' still sees one inert word.
	var b strings.Builder
	for _, c := range []byte(word) {
		if c < ' ' || c >= utf8.RuneSelf-1 || c == '\'' || c == '\\' {
			fmt.Fprintf(&b, `\%03o`, c)
		} else {
			b.WriteByte(c)
		}
	}
	return "$'" + b.String() + "'"
}

// Dollars returns a sum in whole dollars, as in "$1,200".
func Dollars(sum float64) string {
	return message.NewPrinter(language.English).Sprintf("$%d", int64(math.Round(sum)))
}

// Count returns "1 node" or "2 nodes".
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}
