package main

import (
	"context"
	"io"
	"sync"
	"syscall"
)

// interruption is the cause of a context that a signal cancelled.
type interruption syscall.Signal

func (interruption) Error() string { return "interrupted" }

func (interruption) Unwrap() error { return context.Canceled }

// watchSignals cancels the context on the first signal. Later ones do not hurry anything: what remains is
// to remove files or to learn the outcome of a commit, and both are worth the wait.
func (a *app) watchSignals(ctx context.Context) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	done := make(chan struct{})
	var watcher sync.WaitGroup
	watcher.Go(func() {
		for {
			select {
			case <-done:
				return
			case s := <-a.signals:
				if ctx.Err() != nil {
					a.console.warn("still cleaning up or finishing a commit; killing the process now is safe for the table, but may leave unused files")
				}
				number, _ := s.(syscall.Signal)
				cancel(interruption(number))
			}
		}
	})
	return ctx, func() {
		close(done)
		watcher.Wait()
		cancel(nil)
	}
}

// interruptible lets a signal end a read of stdin, which may otherwise block for ever. The read that is
// given up on goes on until the process exits, so it has a buffer of its own.
type interruptible struct {
	ctx context.Context
	r   io.Reader
	buf []byte
}

func (in *interruptible) Read(p []byte) (int, error) {
	if err := in.ctx.Err(); err != nil {
		return 0, err
	}
	if in.buf == nil {
		in.buf = make([]byte, 1<<20)
	}
	var (
		n    int
		err  error
		buf  = in.buf[:min(len(p), len(in.buf))]
		done = make(chan struct{})
	)
	go func() {
		defer close(done)
		n, err = in.r.Read(buf)
	}()
	select {
	case <-in.ctx.Done():
		return 0, in.ctx.Err()
	case <-done:
		return copy(p, buf[:n]), err
	}
}
