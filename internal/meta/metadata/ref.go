package metadata

import (
	"errors"
	"fmt"
)

// MainBranch is the name of the branch whose head is the current snapshot.
const MainBranch = "main"

// RefType tells a branch from a tag.
type RefType string

const (
	BranchRef RefType = "branch"
	TagRef    RefType = "tag"
)

// Ref is a branch or a tag. A retention setting that is nil is taken from the table's properties.
type Ref struct {
	SnapshotID         int64   `json:"snapshot-id"`
	Type               RefType `json:"type"`
	MinSnapshotsToKeep *int    `json:"min-snapshots-to-keep,omitempty"`
	MaxSnapshotAgeMs   *int64  `json:"max-snapshot-age-ms,omitempty"`
	MaxRefAgeMs        *int64  `json:"max-ref-age-ms,omitempty"`
}

var refFields = []string{"snapshot-id", "type", "min-snapshots-to-keep", "max-snapshot-age-ms", "max-ref-age-ms"}

func (r Ref) check() error {
	switch {
	case r.Type != BranchRef && r.Type != TagRef:
		return fmt.Errorf("its type %q is neither branch nor tag", r.Type)
	case r.Type == TagRef && (r.MinSnapshotsToKeep != nil || r.MaxSnapshotAgeMs != nil):
		return errors.New("it is a tag, but has the retention settings of a branch")
	case notPositive(r.MinSnapshotsToKeep) || notPositive(r.MaxSnapshotAgeMs) || notPositive(r.MaxRefAgeMs):
		return errors.New("its retention settings must be positive")
	}
	return nil
}

func notPositive[T int | int64](n *T) bool { return n != nil && *n <= 0 }
