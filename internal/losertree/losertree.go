// Package losertree merges sorted streams with a tree of losers, which finds the stream that has the least value.
//
// Every inner node holds the player that lost the comparison there. When the winner's stream moves to its next value,
// only the comparisons on the path from its leaf to the root are repeated. So only the winner's stream may move.
package losertree

import (
	"math"
	"math/bits"
	"slices"
)

// Player stands for the value at the head of a stream. The lower Rank wins. Tag is the caller's.
type Player struct{ Rank, Tag uint64 }

// Tree has a leaf for each stream, and at every other node the player that lost there.
type Tree struct {
	// Before decides between players of equal rank.
	Before func(a, b Player) bool
	// nodes has the root at 1, and the leaves in its second half.
	nodes []Player
}

// Reset starts over with n streams, at least one. It returns their leaves, which the caller fills before Build.
func (t *Tree) Reset(n int) []Player {
	t.nodes = slices.Grow(t.nodes[:0], 2*n)[:2*n]
	return t.nodes[n:]
}

// Build returns the first winner.
func (t *Tree) Build() Player { return t.build(1) }

// build fills the subtree at i with its losers and returns its winner.
func (t *Tree) build(i int) Player {
	if i >= len(t.nodes)/2 {
		return t.nodes[i]
	}
	a, b := t.build(2*i), t.build(2*i+1)
	if b.Rank < a.Rank || b.Rank == a.Rank && t.Before(b, a) {
		a, b = b, a
	}
	t.nodes[i] = b
	return a
}

// Replay returns the next winner. leaf is the stream of the last winner, and w is the new head of that stream.
// Interleaved streams make the outcome of each comparison unpredictable, so Replay swaps by masks instead of branching.
func (t *Tree) Replay(leaf int, w Player) Player {
	nodes := t.nodes
	for i := (len(nodes)/2 + leaf) >> 1; i > 0; i >>= 1 {
		other := nodes[i]
		_, wins := bits.Sub64(other.Rank, w.Rank, 0)
		if other.Rank == w.Rank && t.Before(other, w) {
			wins = 1
		}
		rank, tag := (other.Rank^w.Rank)&-wins, (other.Tag^w.Tag)&-wins
		nodes[i], w = Player{other.Rank ^ rank, other.Tag ^ tag}, Player{w.Rank ^ rank, w.Tag ^ tag}
	}
	return w
}

// RunnerUp returns the lowest rank among all streams but the winner's, which is at leaf.
func (t *Tree) RunnerUp(leaf int) uint64 {
	rank := uint64(math.MaxUint64)
	for i := (len(t.nodes)/2 + leaf) >> 1; i > 0; i >>= 1 {
		rank = min(rank, t.nodes[i].Rank)
	}
	return rank
}
