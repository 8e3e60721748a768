package errs

import (
	"context"

	"golang.org/x/sync/errgroup"
)

// Group is an errgroup.Group in which a goroutine's panic is its error, so the result of Wait must not be dropped.
// The zero value is ready for use.
type Group struct {
	own errgroup.Group
	// bound takes the place of own in a group that has a context.
	bound *errgroup.Group
}

// NewGroup returns a group, and a context that ends at the group's first error or when Wait returns.
func NewGroup(ctx context.Context) (*Group, context.Context) {
	bound, ctx := errgroup.WithContext(ctx)
	return &Group{bound: bound}, ctx
}

func (g *Group) group() *errgroup.Group {
	if g.bound != nil {
		return g.bound
	}
	return &g.own
}

// SetLimit lets at most n goroutines run at once.
func (g *Group) SetLimit(n int) { g.group().SetLimit(n) }

// Go runs work on a goroutine, as soon as the limit allows.
func (g *Group) Go(work func() error) { g.group().Go(func() error { return Catch(work) }) }

// TryGo is Go, but returns false instead of waiting.
func (g *Group) TryGo(work func() error) bool {
	return g.group().TryGo(func() error { return Catch(work) })
}

// Wait waits for all goroutines, and returns the first error.
func (g *Group) Wait() error { return g.group().Wait() }
