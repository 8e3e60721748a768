package store

import (
	"context"
	"time"
)

// Discard deletes files that nothing refers to, also after ctx is cancelled. A file that it fails to delete is only
// an orphan, and no reason to fail the work that it cleans up after.
func Discard(ctx context.Context, s Store, paths ...string) {
	if len(paths) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Minute)
	defer cancel()
	_ = s.Delete(ctx, paths...)
}
