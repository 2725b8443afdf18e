// Package textfile reads small text files as editors save them.
package textfile

import (
	"fmt"
	"io"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Read returns a file's bytes, and refuses one longer than limit without reading on.
func Read(path string, limit int) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, int64(limit)+1))
	if err != nil {
		return nil, err
	}
	if len(data) > limit {
		return nil, fmt.Errorf(
			"%s is larger than the limit of %d KiB; check that it is the right file",
			path,
			limit>>10,
		)
	}
	return data, nil
}

// Decode turns UTF-8, or UTF-16 with a byte-order mark, into UTF-8 without a mark.
func Decode(data []byte) ([]byte, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	return text, err
}
