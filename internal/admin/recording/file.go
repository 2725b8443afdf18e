package recording

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/doks-autoscaler/doks-autoscaler/internal/text/textfile"
)

// mostBytes is several times the recording of the largest cluster that DOKS allows.
const mostBytes = 256 << 20

const again = "make a new one with doks-autoscaler record --file FILE"

// Read reads a recording, and checks it like any input.
func Read(path string) (*Recording, error) {
	data, err := readText(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the recording: %w", err)
	}
	r, err := Parse(data)
	if err != nil {
		return nil, fmt.Errorf("%s %w", path, err)
	}
	return r, nil
}

func readText(path string) ([]byte, error) {
	data, err := textfile.Read(path, mostBytes)
	if err != nil {
		return nil, err
	}
	return textfile.Decode(data)
}

// Parse is [Read] for the text of a file. Its error reads on from the file's name.
func Parse(data []byte) (*Recording, error) {
	var r Recording
	// After a field of the wrong type, the decoder goes on, so the header is known all the same.
	err := json.Unmarshal(data, &r)
	if syntax, is := errors.AsType[*json.SyntaxError](err); is {
		return nil, fmt.Errorf(
			"is damaged, or is not a recording: its JSON is broken at byte %d: %w; %s",
			syntax.Offset,
			err,
			again,
		)
	}
	switch {
	case r.Kind != kind:
		return nil, errors.New("is not a recording; " + again)
	case r.Version > version:
		return nil, fmt.Errorf(
			"has version %d of the format, and this release reads up to %d; use a newer doks-autoscaler",
			r.Version,
			version,
		)
	case err == nil:
		err = r.check()
	}
	if err != nil {
		return nil, fmt.Errorf("is damaged: %.300s; %s", err.Error(), again)
	}
	return &r, nil
}

// Encode writes the recording as one line of JSON.
func (r *Recording) Encode(w io.Writer) error { return json.NewEncoder(w).Encode(r) }

// CheckReplaceable refuses a path at which there is a file that is not a recording, as that would be lost.
func CheckReplaceable(path string) error {
	data, err := readText(path)
	var found header
	if errors.Is(err, fs.ErrNotExist) ||
		err == nil && (len(data) == 0 || json.Unmarshal(data, &found) == nil && found.Kind == kind) {
		return nil
	}
	return fmt.Errorf("%s exists and is not a recording; choose another --file, or remove it first", path)
}

// Write saves the recording for its owner alone. A file at that path is replaced only once the new one is whole.
func (r *Recording) Write(path string) error {
	file, err := os.CreateTemp(filepath.Dir(path), ".recording-*")
	if err != nil {
		return fmt.Errorf("cannot write the recording: %w", err)
	}
	defer os.Remove(file.Name())
	if err = errors.Join(r.Encode(file), file.Close()); err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		return fmt.Errorf("cannot write the recording: %w", err)
	}
	return nil
}
