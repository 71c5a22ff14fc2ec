// The callbacks that lead from weir to worker. All use of C is here and in shim.c.
package main

/*
#cgo CFLAGS: -I${SRCDIR}/../../handlers
#include "shim.h"
*/
import "C"

import (
	"context"
	"errors"
	"fmt"
	"runtime/cgo"
	"time"
	"unsafe"
)

var (
	errReject      = errors.New("can never succeed")    // straight to the dead-letter topic
	errUnavailable = errors.New("a dependency is down") // spends nothing
)

// How soon a context notices a revocation or a shutdown.
const watchPeriod = 20 * time.Millisecond

// A copy, so that a goroutine may outlive the call. Null is nil.
type record struct {
	topic              string
	partition, attempt int
	offset             int64
	key, value         []byte
}

func copyBytes(bytes C.weir_bytes) []byte {
	if bytes.data == nil {
		return nil
	}
	return C.GoBytes(bytes.data, C.int(bytes.size))
}

func cText(text string) (*C.char, C.size_t) {
	return (*C.char)(unsafe.Pointer(unsafe.StringData(text))), C.size_t(len(text))
}

// guard runs a callback's body. A panic must not reach weir, so it becomes a failure. One in
// another goroutine still ends the host, which weir treats as a crash.
func guard(call *C.weir_call, body func() error) C.weir_verdict {
	err := func() (err error) {
		defer func() {
			if cause := recover(); cause != nil {
				err = fmt.Errorf("panic: %v", cause)
			}
		}()
		return body()
	}()
	if err == nil {
		return C.WEIR_OK
	}
	text, size := cText(err.Error())
	C.shim_error(call, text, size)
	switch {
	case errors.Is(err, errReject):
		return C.WEIR_REJECT
	case errors.Is(err, errUnavailable):
		return C.WEIR_UNAVAILABLE
	default:
		return C.WEIR_RETRY
	}
}

// contextOf ends when weir cancels the call. Once release returns, nothing touches the call.
func contextOf(call *C.weir_call) (ctx context.Context, release func()) {
	timeLeft := time.Duration(C.weir_time_left(call)) * time.Millisecond
	ctx, cancel := context.WithTimeout(context.Background(), timeLeft)
	released := make(chan struct{})
	go func() {
		defer close(released)
		for !C.weir_cancelled(call) {
			select {
			case <-ctx.Done():
				return
			case <-time.After(watchPeriod):
			}
		}
		cancel()
	}()
	return ctx, func() {
		cancel()
		<-released
	}
}

//export go_open
func go_open(call *C.weir_call, state *C.uintptr_t) C.weir_verdict {
	return guard(call, func() error {
		w, err := newWorker()
		if err == nil {
			*state = C.uintptr_t(cgo.NewHandle(w))
		}
		return err
	})
}

//export go_handle
func go_handle(call *C.weir_call, r *C.weir_record, state C.uintptr_t) C.weir_verdict {
	return guard(call, func() error {
		ctx, release := contextOf(call)
		defer release()
		return cgo.Handle(state).Value().(*worker).handle(ctx, record{
			topic:     C.GoString(r.topic),
			partition: int(r.partition),
			attempt:   int(r.attempt),
			offset:    int64(r.offset),
			key:       copyBytes(r.key),
			value:     copyBytes(r.value),
		})
	})
}

//export go_close
func go_close(call *C.weir_call, state C.uintptr_t) {
	guard(call, func() error {
		defer cgo.Handle(state).Delete()
		cgo.Handle(state).Value().(*worker).close(func(line string) {
			text, size := cText(line)
			C.shim_log(call, text, size)
		})
		return nil
	})
}

// A shared library needs one, and never runs it.
func main() {}
