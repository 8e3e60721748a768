package curve

import "math/bits"

// hilbert maps the points of a cube to their places on a Hilbert curve, on which each point is a neighbour of the one
// before.
//
// A point is its coordinates with their bits interleaved. The highest group of bits thus names one of the half-size
// cubes, or parts, of the whole cube, the next group names a part of that part, and so on. The curve enters every part
// at some corner and crosses it in some direction. This is the method of Hamilton's "Compact Hilbert Indices", with the
// step from one level to the next in a table.
type hilbert struct {
	dimensions, levels uint
	// steps has an entry for each direction and part, with the part seen from the corner of entry.
	steps []step
}

// step describes one part of a cube. position is its place among the parts along the curve, corner is how its corner of
// entry differs from the cube's, and next is where the steps for its direction begin.
type step struct {
	position, corner uint8
	next             uint16
}

// finest is the most bits of a coordinate, which is about as many as a sample can tell apart.
const finest = 13

// newHilbert returns the curve for up to eight dimensions. A place has at most 63 bits, so it is never negative as a
// long.
func newHilbert(dimensions uint) *hilbert {
	n, parts := dimensions, uint(1)<<dimensions
	h := &hilbert{dimensions: n, levels: min(finest, 63/n), steps: make([]step, n*parts)}
	gray := func(i uint) uint { return i ^ i>>1 }
	for direction := range n {
		turn := func(part uint) uint { return (part<<(direction+1) | part>>(n-direction-1)) % parts }
		for position := range parts {
			var corner, along uint
			if position > 0 {
				corner, along = gray((position-1)&^1), uint(bits.TrailingZeros(^((position - 1) | 1)))
			}
			h.steps[direction*parts+turn(gray(position))] = step{
				position: uint8(position), corner: uint8(turn(corner)), next: uint16((direction + along + 1) % n * parts),
			}
		}
	}
	return h
}

// spread returns the point that has a coordinate on one axis, and 0 on the others.
func (h *hilbert) spread(coordinate uint64, axis uint) (point uint64) {
	for level := range h.levels {
		point |= coordinate >> level & 1 << (level*h.dimensions + axis)
	}
	return point
}

// place replaces points by their places.
func (h *hilbert) place(points []uint64) {
	n, steps := h.dimensions&63, h.steps
	mask := uint64(1)<<n - 1
	for i, point := range points {
		var place, corner, next uint64
		for shift := h.levels * n; shift > 0; {
			shift -= n
			s := steps[next|(point>>(shift&63)&mask^corner)]
			place, corner, next = place<<n|uint64(s.position), corner^uint64(s.corner), uint64(s.next)
		}
		points[i] = place
	}
}
