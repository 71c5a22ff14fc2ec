// A weir plugin. Each record's value is a number of milliseconds to "work" for.
package main

import (
	"context"
	"fmt"
	"strconv"
	"time"
)

// Each of weir's workers has one, which no other thread uses.
type worker struct {
	handled int
}

func newWorker() (*worker, error) {
	return &worker{}, nil
}

// An error spends an attempt, unless it wraps errReject or errUnavailable. Its text reaches logs,
// so it quotes nothing of the record.
func (w *worker) handle(ctx context.Context, r record) error {
	if r.value == nil {
		return fmt.Errorf("%w: offset %d is a tombstone", errReject, r.offset)
	}
	if string(r.value) == "panic" {
		var nobody *worker
		nobody.handled++
	}
	workMs, err := strconv.ParseUint(string(r.value), 10, 32)
	if err != nil {
		return fmt.Errorf("%w: the value is not a number", errReject)
	}
	select {
	case <-time.After(time.Duration(workMs) * time.Millisecond):
		w.handled++
		return nil
	case <-ctx.Done():
		return fmt.Errorf("cancelled while working: %w", ctx.Err())
	}
}

func (w *worker) close(log func(string)) {
	log(fmt.Sprintf("handled %d records", w.handled))
}
