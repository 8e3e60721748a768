package rest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"net/url"
	"slices"
	"strconv"

	"github.com/twmb/avro/ocf"

	"github.com/nilas-io/nilas/internal/meta/catalog/driver"
	"github.com/nilas-io/nilas/internal/meta/metadata"
	"github.com/nilas-io/nilas/internal/store"
)

// Nessie shows only a table's current snapshot, and not even that one's parent. But a commit is checked against all
// that happened since it was planned, so this file restores the ancestors. Nessie's own commit log names the earlier
// metadata files, and the header of a snapshot's manifest list names its parent.
//
// Where a link cannot be proven, the history ends. A commit that needs more of it then fails as a conflict.

// mostAncestors bounds the history that is restored, and that a long stream carries along.
const mostAncestors = 1000

func (s *session) isNessie() bool { return s.settings["nessie.is-nessie-catalog"] == "true" }

// withAncestors returns the metadata of t with the ancestors of its snapshot, back to and including those in known.
func (r *Catalog) withAncestors(ctx context.Context, t *driver.Version, known *metadata.Table) (*metadata.Table, error) {
	head := t.Metadata.CurrentSnapshot()
	if head == nil || known.TableUUID() != t.Metadata.TableUUID() {
		return t.Metadata, nil
	}
	var line []*metadata.Snapshot
	next := &head.SnapshotID
	if known.SnapshotByID(*next) == nil {
		for s := range r.ancestry(ctx, t) {
			line, next = append(line, s), s.ParentSnapshotID
			if next == nil || known.SnapshotByID(*next) != nil || s.SequenceNumber > 0 && s.SequenceNumber <= known.LastSequenceNumber() {
				break
			}
		}
	}
	if next != nil {
		line = slices.AppendSeq(line, known.Ancestry(known.SnapshotByID(*next)))
	}
	return withSnapshots(t.Metadata, line)
}

// Hidden yields the metadata of t with more and more of the ancestors that Nessie hides. It returns nil for any other catalog.
func (r *Catalog) Hidden(ctx context.Context, t *driver.Version) iter.Seq2[*metadata.Table, error] {
	if !r.isNessie() || t.Metadata.CurrentSnapshot() == nil {
		return nil
	}
	return func(yield func(*metadata.Table, error) bool) {
		var line []*metadata.Snapshot
		// No version is yielded with fewer snapshots than t has. A reader could take the oldest snapshot of such a
		// version for the table's first.
		shown := t.Metadata.SnapshotCount() - 1
		for s := range r.ancestry(ctx, t) {
			if line = append(line, s); len(line) > 2*shown {
				if shown = len(line); !yield(withSnapshots(t.Metadata, line)) {
					return
				}
			}
		}
		if len(line) > shown {
			yield(withSnapshots(t.Metadata, line))
		}
	}
}

// withSnapshots returns m with a line of snapshots, newest first, in place of its own.
func withSnapshots(m *metadata.Table, line []*metadata.Snapshot) (*metadata.Table, error) {
	if len(line) == 0 {
		return m, nil
	}
	line = slices.Clone(line[:min(len(line), mostAncestors)])
	slices.Reverse(line)
	var document map[string]json.RawMessage
	text, err := json.Marshal(m)
	if err := errors.Join(err, json.Unmarshal(text, &document)); err != nil {
		return nil, err
	}
	if document["snapshots"], err = json.Marshal(line); err != nil {
		return nil, err
	}
	if text, err = json.Marshal(document); err != nil {
		return nil, err
	}
	return metadata.Parse(text)
}

// ancestry yields the current snapshot of t and its ancestors, each with its parent's id.
func (r *Catalog) ancestry(ctx context.Context, t *driver.Version) iter.Seq[*metadata.Snapshot] {
	return func(yield func(*metadata.Snapshot) bool) {
		var wanted *int64
		count := 0
		link := func(s *metadata.Snapshot) bool {
			linked := *s
			linked.ParentSnapshotID = parentOf(ctx, t.Store, s)
			wanted, count = linked.ParentSnapshotID, count+1
			return yield(&linked) && wanted != nil && count < mostAncestors
		}
		if !link(t.Metadata.CurrentSnapshot()) {
			return
		}
		for content := range r.commitLog(ctx, t) {
			if content.SnapshotID != *wanted {
				continue
			}
			m, err := metadata.Read(ctx, t.Store, content.MetadataLocation, nil)
			if err != nil || m.SnapshotByID(*wanted) == nil || !link(m.SnapshotByID(*wanted)) {
				return
			}
		}
	}
}

// parentOf returns the parent that a snapshot's manifest list names, or nil.
func parentOf(ctx context.Context, files store.Store, s *metadata.Snapshot) *int64 {
	if s.ParentSnapshotID != nil {
		return s.ParentSnapshotID
	}
	file, err := files.Get(ctx, s.ManifestList, store.Range{})
	if err != nil {
		return nil
	}
	defer file.Close()
	list, err := ocf.NewReader(file)
	if err != nil {
		return nil
	}
	defer list.Close()
	id, err := strconv.ParseInt(string(list.Metadata()["parent-snapshot-id"]), 10, 64)
	if err != nil {
		return nil
	}
	return &id
}

// nessieContent is a version of a table in Nessie's commit log.
type nessieContent struct {
	ID               string
	MetadataLocation string
	SnapshotID       int64
}

// commitLog yields the versions of a table up to t, newest first, as far as Nessie gives them.
func (r *Catalog) commitLog(ctx context.Context, t *driver.Version) iter.Seq[nessieContent] {
	properties := t.Metadata.Properties()
	ref := escapeSegment(properties["nessie.commit.ref"] + "@" + properties["nessie.commit.id"])
	query := url.Values{"fetch": {"ALL"}, "max-records": {"100"}, "filter": {fmt.Sprintf("operations.exists(op, op.key == %q)", t.ID)}}
	return func(yield func(nessieContent) bool) {
		for range mostAncestors {
			var page struct {
				Token      string
				HasMore    bool
				LogEntries []struct {
					Operations []struct{ Content nessieContent }
				}
			}
			address := store.Join(r.settings["nessie.core-base-uri"], "v2/trees", ref, "history?"+query.Encode())
			if r.do(ctx, request{method: http.MethodGet, url: address}, nil, &page) != nil {
				return
			}
			for _, entry := range page.LogEntries {
				for _, operation := range entry.Operations {
					if operation.Content.ID == properties["nessie.catalog.content-id"] && !yield(operation.Content) {
						return
					}
				}
			}
			if query.Set("page-token", page.Token); !page.HasMore {
				return
			}
		}
	}
}
