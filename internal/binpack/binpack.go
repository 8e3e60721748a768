// Package binpack groups items, in order, into bins of a target weight.
//
// One bin is open at a time. It is closed when the next item would take it over the target, so an exact
// fit stays together and an item heavier than the target has a bin to itself.
package binpack

import "slices"

// Packer packs a stream of items. Set Target before the first Add.
type Packer[T any] struct {
	Target int64

	open   []T
	weight int64
}

// Add puts item in the open bin. If it does not fit, Add first closes that bin and returns it.
func (p *Packer[T]) Add(item T, weight int64) (closed []T) {
	if weight > p.Target-p.weight {
		closed = p.Flush()
	}
	p.open = append(p.open, item)
	p.weight += weight
	return closed
}

// Flush closes the open bin and returns it, or nil if it is empty.
func (p *Packer[T]) Flush() []T {
	bin := p.open
	p.open, p.weight = nil, 0
	return bin
}

// Pack packs items from the first to the last, so the bin that is not full is the last one.
func Pack[T any](items []T, target int64, weight func(T) int64) [][]T {
	var bins [][]T
	p := Packer[T]{Target: target}
	for _, item := range items {
		if bin := p.Add(item, weight(item)); bin != nil {
			bins = append(bins, bin)
		}
	}
	if bin := p.Flush(); bin != nil {
		bins = append(bins, bin)
	}
	return bins
}

// PackFromEnd packs items from the last to the first, so the bin that is not full is the first one.
// Bins and their items keep the order of the input.
func PackFromEnd[T any](items []T, target int64, weight func(T) int64) [][]T {
	reversed := slices.Clone(items)
	slices.Reverse(reversed)
	bins := Pack(reversed, target, weight)
	slices.Reverse(bins)
	for _, bin := range bins {
		slices.Reverse(bin)
	}
	return bins
}
