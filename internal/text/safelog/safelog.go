// Package safelog keeps other people's text, such as a pool's name, from forging log lines or acting on a terminal.
// It also gives warnings their severity, for which logr has no method.
package safelog

import (
	"context"
	"log/slog"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/go-logr/logr"

	"github.com/doks-autoscaler/doks-autoscaler/internal/text/output"
)

// warningPrefix begins the message of every warning.
const warningPrefix = "Warning:"

// Wrap returns a logger that puts every value on one line. klog quotes such values, and writes all others as they are.
func Wrap(log logr.Logger) logr.Logger {
	if _, wrapped := log.GetSink().(sink); wrapped || log.GetSink() == nil {
		return log
	}
	return log.WithSink(sink{log.WithCallDepth(1).GetSink()})
}

type sink struct{ logr.LogSink }

func (s sink) Info(level int, message string, pairs ...any) {
	handler, hasLevels := s.LogSink.(logr.SlogSink)
	if !hasLevels || !strings.HasPrefix(message, warningPrefix) {
		s.LogSink.Info(level, message, escape(pairs)...)
		return
	}
	// The frames to skip are runtime.Callers, this method and logr's Info.
	var caller [1]uintptr
	runtime.Callers(3, caller[:])
	record := slog.NewRecord(time.Now(), slog.LevelWarn, message, caller[0])
	record.Add(escape(pairs)...)
	_ = handler.Handle(context.Background(), record) // a failure to log has nowhere to go
}

func (s sink) Error(err error, message string, pairs ...any) {
	s.LogSink.Error(nil, message, escape(append([]any{"err", err}, pairs...))...)
}

func (s sink) WithValues(pairs ...any) logr.LogSink {
	return sink{s.LogSink.WithValues(escape(pairs)...)}
}

func (s sink) WithName(name string) logr.LogSink { return sink{s.LogSink.WithName(name)} }

func escape(pairs []any) []any {
	pairs = slices.Clone(pairs)
	for i, value := range pairs {
		text, _ := value.(string)
		if err, ok := value.(error); ok {
			text = err.Error()
		}
		if strings.Contains(text, "\n") {
			pairs[i] = output.Safe(text)
		}
	}
	return pairs
}
