package keyvalue

import (
	"bytes"
	"encoding/json"
	"regexp"
	"strconv"
)

// Each pattern also matches when it is never closed, so that no text is scanned twice.
const (
	comment = `(?://|#).*|(?s:/\*.*?(?:\*/|$))`
	quoted  = `"(?:[^"\\]|\\.)*"?`
	// A JSON literal ends where a comment begins. Any other word may hold // or #, as a URL does.
	literal = `(?:-?\d[\d.eE+-]*|true|false|null)\b`
	word    = `'[^']*'?|[^\s:,{}\[\]][^\s,{}\[\]]*`
)

var (
	opensWithBrace = regexp.MustCompile(`^(?:\s|(?://|#).*\n|/\*(?:[^*]|\*+[^*/])*\*+/)*\{`)
	token          = regexp.MustCompile(quoted + `|` + comment + `|` + literal + `|` + word + `|\t`)
	quotedKey      = regexp.MustCompile(`(` + quoted + `)(?:(\s*)(:))?`)
)

// bracesToYAML rewrites what JSON and its editors allow and YAML does not: comments, tabs, some
// escapes, and a line break before a colon. Line numbers stay, and so does a document without braces.
func bracesToYAML(text []byte) []byte {
	if !opensWithBrace.Match(text) {
		return text
	}
	text = token.ReplaceAllFunc(text, func(t []byte) []byte {
		var value string
		switch {
		case t[0] == '"' && json.Unmarshal(t, &value) == nil:
			return strconv.AppendQuoteToASCII(nil, value)
		case t[0] == '\t',
			t[0] == '#',
			bytes.HasPrefix(t, []byte("//")),
			bytes.HasPrefix(t, []byte("/*")) && bytes.HasSuffix(t, []byte("*/")):
			return append([]byte(" "), bytes.Repeat([]byte("\n"), bytes.Count(t, []byte("\n")))...)
		}
		return t
	})
	return quotedKey.ReplaceAll(text, []byte("$1$3$2"))
}
