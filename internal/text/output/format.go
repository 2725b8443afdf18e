package output

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf16"

	"sigs.k8s.io/yaml"
)

// Format is the value of the --output flag.
type Format string

// The formats.
const (
	Table Format = "table"
	JSON  Format = "json"
	YAML  Format = "yaml"
	// Markdown and HTML are the page of Table as a document.
	Markdown Format = "markdown"
	HTML     Format = "html"
)

func (f *Format) String() string { return string(*f) }

// Type implements pflag.Value.
func (f *Format) Type() string { return "format" }

// Set implements pflag.Value.
func (f *Format) Set(value string) error {
	switch format := Format(strings.ToLower(value)); format {
	case Table, JSON, YAML, Markdown, HTML:
		*f = format
		return nil
	default:
		return errors.New("use table, json or yaml, or markdown or html for savings and report")
	}
}

// Write prints value as JSON or YAML, or as the page that draw makes of it.
func Write[T any](w io.Writer, format Format, value T, draw func(*Page, T)) error {
	var (
		data []byte
		err  error
	)
	switch format {
	case JSON:
		data, err = marshalJSON(value, jsonEscape)
	case YAML:
		data, err = MarshalYAML(value)
	case Table, Markdown:
		page := Page{colour: wantsColour(w), markdown: format == Markdown}
		draw(&page, value)
		data = page.text.Bytes()
	case HTML:
		page := Page{html: &element{}}
		draw(&page, value)
		data, err = renderHTML(page.html)
	}
	if err != nil {
		return err
	}
	_, err = w.Write(data)
	return err
}

// MarshalYAML encodes value by its JSON tags, with an escape for whatever does not print.
func MarshalYAML[T any](value T) ([]byte, error) {
	flow, err := marshalJSON(value, yamlEscape)
	if err != nil {
		return nil, err
	}
	block, err := yaml.JSONToYAML(flow)
	if err != nil {
		return nil, err
	}
	// The encoder lets direction overrides through. The flow form is YAML too, and has none.
	if SafeLines(string(block)) != string(block) {
		return flow, nil
	}
	return block, nil
}

func marshalJSON[T any](value T, spell func(rune) string) ([]byte, error) {
	var buf bytes.Buffer
	encoder := json.NewEncoder(&buf)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return nil, err
	}
	// encoding/json escapes only the ASCII controls below space.
	return []byte(perLine(buf.String(), func(line string) string { return escape(line, spell) })), nil
}

func jsonEscape(r rune) string {
	var b strings.Builder
	for _, unit := range utf16.AppendRune(nil, r) {
		fmt.Fprintf(&b, `\u%04x`, unit)
	}
	return b.String()
}

// YAML has no surrogate pairs.
func yamlEscape(r rune) string { return fmt.Sprintf(`\U%08x`, r) }
