// Package outage lets a job wait for a server that has stopped answering.
//
// A client repeats a failed request for some seconds by itself. This package waits longer, but only for a server that
// has answered before, since such a server is probably restarting. A mistyped address therefore still fails quickly.
package outage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/nilas-io/nilas/internal/retry"
)

// Patience is how long a job waits for a server.
const Patience = 2 * time.Minute

var pauses = retry.Backoff{Min: 500 * time.Millisecond, Max: 5 * time.Second}

// job is the call that requests are made for.
type job struct {
	// stopped is closed when the job is cancelled. Requests that outlive that, such as cleanups, then wait no longer.
	stopped <-chan struct{}
	mutex   sync.Mutex
	warn    func(string)
}

type jobKey struct{}

// Job returns a context in which Server.Do waits for a failing server. warn is given the messages about outages, and is
// never called concurrently.
func Job(ctx context.Context, warn func(string)) context.Context {
	return context.WithValue(ctx, jobKey{}, &job{stopped: ctx.Done(), warn: warn})
}

// Warn tells the job of ctx, if there is one, what an outage means for it: for example, what was left on the server.
func Warn(ctx context.Context, format string, args ...any) {
	if j, ok := ctx.Value(jobKey{}).(*job); ok {
		j.mutex.Lock()
		defer j.mutex.Unlock()
		j.warn(fmt.Sprintf(format, args...))
	}
}

// Error is the failure of a request to a server that has answered before, and has not come back.
type Error struct {
	Cause  error
	Lasted time.Duration
}

func (e *Error) Error() string {
	return fmt.Sprintf("%v (the server has been failing for %s)", e.Cause, e.Lasted.Round(time.Second))
}

func (e *Error) Unwrap() error { return e.Cause }

// Server is what the requests to one server know of its health. The zero value has never answered. It is safe for
// concurrent use.
type Server struct {
	mutex    sync.Mutex
	answered bool
	// since is the start of the current outage, or zero, and latest is the time of its latest failure. All requests
	// share them, so once one request has used up Patience, those that clean up after the job do not wait all over
	// again.
	since, latest time.Time
}

// Known returns a server that has answered before.
func Known() *Server { return &Server{answered: true} }

// Do makes a request that is safe to repeat, and repeats it for up to Patience while passing reports that its error is
// temporary. It repeats nothing outside a Job, or if the server has never answered. name names the server in messages.
func (s *Server) Do(ctx context.Context, name string, passing func(error) bool, request func() error) error {
	j, _ := ctx.Value(jobKey{}).(*job)
	start := time.Now()
	for failure := 0; ; failure++ {
		err := request()
		switch _, waited := errors.AsType[*Error](err); {
		case err == nil:
			if lasted := s.up(); lasted > 0 {
				Warn(ctx, "%s answers again after %s", name, lasted.Round(time.Second))
			}
			return nil
		case j == nil || waited || ctx.Err() != nil || !passing(err):
			return err
		}
		lasted, isNew, known := s.down(start)
		if !known {
			return err
		}
		// Other requests may succeed while this one keeps failing.
		if lasted = max(lasted, time.Since(start)); lasted >= Patience {
			return &Error{err, lasted}
		}
		if isNew {
			Warn(ctx, "%s is failing (%s); waiting up to %.0f minutes for it", name, rootCause(err), Patience.Minutes())
		}
		select {
		case <-time.After(pauses.Delay(failure)):
			continue
		case <-ctx.Done():
		case <-j.stopped:
		}
		return &Error{cmp.Or(ctx.Err(), err), lasted}
	}
}

// up notes a success. It returns the length of the outage that this ends, or 0.
func (s *Server) up() (lasted time.Duration) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if !s.since.IsZero() {
		lasted = time.Since(s.since)
	}
	s.answered, s.since = true, time.Time{}
	return lasted
}

// down notes the failure of a request that began at start. known is false if the server has never answered.
func (s *Server) down(start time.Time) (lasted time.Duration, isNew, known bool) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if !s.answered {
		return 0, false, false
	}
	if isNew = s.since.IsZero() || start.Sub(s.latest) > Patience; isNew {
		s.since = start
	}
	s.latest = time.Now()
	return time.Since(s.since), isNew, true
}

func rootCause(err error) error {
	for inner := errors.Unwrap(err); inner != nil; inner = errors.Unwrap(err) {
		err = inner
	}
	return err
}

// Passing reports whether an error may be temporary: the network failed, or the server said that it is overloaded,
// failing or restarting.
func Passing(err error) bool {
	var (
		reply    interface{ HTTPStatusCode() int }
		database interface{ SQLState() string }
	)
	_, unreachable := errors.AsType[*net.OpError](err)
	_, unanswered := errors.AsType[*url.Error](err)
	switch {
	case unreachable || unanswered:
		return true
	case errors.As(err, &reply):
		status := reply.HTTPStatusCode()
		return status == http.StatusTooManyRequests || status >= http.StatusInternalServerError && status != http.StatusNotImplemented
	}
	// These are PostgreSQL's codes for a server that shuts down or starts, and for a broken connection.
	return errors.As(err, &database) && (strings.HasPrefix(database.SQLState(), "57P") || strings.HasPrefix(database.SQLState(), "08"))
}
