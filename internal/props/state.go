package props

import "strings"

// BackfillPrefix starts the keys under which unfinished backfills keep their state. Other keys under
// nilas.backfill. are refused as unknown.
const BackfillPrefix = "nilas.backfill.state."

// ForkKey, as OnBranch spells it for a branch, records where that branch left main. The record is needed once the
// snapshots that show the fork have expired.
const ForkKey = "nilas.fork"

const mainBranch, branchMark = "main", "@"

// OnBranch returns the key under which a branch keeps the state that main keeps under key.
func OnBranch(key, branch string) string {
	if branch == mainBranch {
		return key
	}
	return key + branchMark + branch
}

// CutBranch undoes OnBranch.
func CutBranch(key string) (plain, branch string) {
	if plain, branch, ok := strings.Cut(key, branchMark); ok {
		return plain, branch
	}
	return key, mainBranch
}

// IsState reports whether a key holds what Nilas remembers about a branch, as opposed to a setting.
func IsState(key string) bool {
	key, _ = CutBranch(key)
	return key == CheckpointKey || key == ForkKey || strings.HasPrefix(key, BackfillPrefix)
}
