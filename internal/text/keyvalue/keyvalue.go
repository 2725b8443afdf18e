// Package keyvalue reads a flat JSON or YAML document as text, both with one YAML parser. Its
// errors never quote the document, which may hold a secret.
package keyvalue

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/doks-autoscaler/doks-autoscaler/internal/text/textfile"
)

// Entry is one key with its value, in the order of the document.
type Entry struct {
	Key string
	// Value is the text as written, so that an id of digits is not read as a number. Null is empty.
	Value  string
	Nested bool
	Line   int
}

var (
	errNotFlat = errors.New("is not a set of keys and values; write one \"key: value\" a line, or a JSON object")
	lineNumber = regexp.MustCompile(`line \d+`)
)

// Parse returns a document's entries. Its errors read on from the document's name.
func Parse(data []byte) ([]Entry, error) {
	text, err := textfile.Decode(data)
	if err != nil {
		return nil, errors.New("is not text; save it as UTF-8")
	}
	// Text copied from a web page or a README brings these along.
	text = bytes.ReplaceAll(text, []byte("\u00a0"), []byte(" "))
	if bytes.HasPrefix(bytes.TrimSpace(text), []byte("```")) {
		return nil, errors.New("starts with a Markdown code fence; remove the lines of backticks")
	}
	return parseYAML(bracesToYAML(text))
}

func parseYAML(text []byte) ([]Entry, error) {
	var entries []Entry
	// Every document counts, so that a stray "---" cannot hide the keys after it.
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return entries, nil
		} else if err != nil {
			where := ""
			if line := lineNumber.FindString(err.Error()); line != "" {
				where = " near " + line
			}
			return nil, fmt.Errorf(
				"is neither JSON nor YAML%s; check its quotes, commas and indentation, and save it as UTF-8",
				where,
			)
		}
		root := document.Content[0]
		if root.Kind != yaml.MappingNode && !isNull(root) {
			return nil, errNotFlat
		}
		for i := 0; i+1 < len(root.Content); i += 2 {
			key := root.Content[i]
			value := root.Content[i+1]
			if err := checkEntry(root, key, value); err != nil {
				return nil, err
			}
			if value.Alias != nil {
				value = value.Alias
			}
			e := Entry{Key: key.Value, Nested: value.Kind != yaml.ScalarNode, Line: key.Line}
			if !isNull(value) {
				e.Value = strings.TrimSpace(value.Value)
			}
			entries = append(entries, e)
		}
	}
}

// checkEntry refuses the slips that YAML would take for an odd key or an empty value, losing a setting.
func checkEntry(root, key, value *yaml.Node) error {
	isJSON := root.Style == yaml.FlowStyle && root.Content[0].Style == yaml.DoubleQuotedStyle
	switch {
	case strings.Contains(key.Value, "*/"), strings.HasPrefix(key.Value, "/*"):
		return fmt.Errorf(
			"has a /* comment on line %d that is not closed, or not in JSON; begin it with # instead",
			key.Line,
		)
	case isJSON && isNull(value) && value.Value == "":
		return fmt.Errorf("has a key without a value on line %d; check its colons and commas", key.Line)
	}
	return nil
}

func isNull(n *yaml.Node) bool { return n.ShortTag() == "!!null" }
