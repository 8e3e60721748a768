package s3

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go/encoding/httpbinding"

	"github.com/nilas-io/nilas/internal/store"
	"github.com/nilas-io/nilas/internal/store/object"
)

const (
	// Every part but the last has a size between these two.
	leastPartSize, largestPartSize = 5 << 20, 5 << 30
	// A long range is copied in parts of about copyPartSize, copiesAtOnce at a time.
	copyPartSize = 64 << 20
	copiesAtOnce = 8
)

var errNoCopy = errors.New("the server does not copy parts")

// copier is a writer that has the server copy ranges.
type copier struct {
	*object.Writer
	upload  *upload
	copying chan struct{}
}

// Copy has the server copy the range with UploadPartCopy. The buffered bytes have to become a part first, and every
// part but the last has a least size. So Copy asks for a lead that fills the buffer to that size.
func (w *copier) Copy(source string, r store.Range) (int64, error) {
	var lead int64
	if w.Buffered() > 0 {
		lead = max(leastPartSize-int64(w.Buffered()), 0)
	}
	u := w.upload
	if copies := u.store.copies.Load(); store.CloudOf(source) != store.S3 || !u.mayCopy || copies != nil && !*copies || r.Length-lead < leastPartSize {
		return r.Length, nil
	}
	if lead > 0 {
		return lead, nil
	}
	from, err := u.store.File(w.Context(), source)
	if err != nil {
		return 0, err
	}
	w.Flush()
	for rest := r; rest.Length > 0; {
		part, ok := w.Next()
		if !ok {
			break
		}
		piece := rest
		piece.Length = nextCopy(rest.Length, part.Number-1)
		if !w.startCopy(from, piece, part, rest == r) {
			return r.Length, nil
		}
		u.copied = true
		rest.Offset, rest.Length = rest.Offset+piece.Length, rest.Length-piece.Length
	}
	return 0, w.Err()
}

// nextCopy returns the size of the next part of a range. The parts are even, so that the last is not too small.
func nextCopy(left int64, partsSoFar int) int64 {
	most := min(int64(copyPartSize)<<(partsSoFar/object.PartsPerSize), largestPartSize)
	return left / ((left-1)/most + 1)
}

// startCopy adds a copied part, or reports false if the server turns out not to copy. While the store does not know
// whether the server copies, startCopy waits for the answer to a range's first part. All other parts are copied in the
// background.
func (w *copier) startCopy(from location, r store.Range, part object.Part, first bool) bool {
	copies := &w.upload.store.copies
	if first && copies.Load() == nil {
		err := w.upload.copyPart(w.Context(), from, r, part)
		if errors.Is(err, errNoCopy) {
			copies.Store(new(false))
			return false
		} else if err == nil {
			copies.Store(new(true))
		}
		w.Add(r.Length, func(context.Context) error { return err })
		return true
	}
	w.copying <- struct{}{}
	w.Add(r.Length, func(ctx context.Context) error {
		defer func() { <-w.copying }()
		return w.upload.copyPart(ctx, from, r, part)
	})
	return true
}

func (u *upload) copyPart(ctx context.Context, from location, r store.Range, part object.Part) error {
	in := &s3.UploadPartCopyInput{
		Bucket: &u.bucket, Key: &u.key, UploadId: u.id, PartNumber: new(int32(part.Number)),
		CopySource:      new(httpbinding.EscapePath(from.bucket+"/"+from.key, false)),
		CopySourceRange: new(object.RangeHeader(r)), CopySourceIfMatch: optional(r.Version),
		SSECustomerAlgorithm: u.algorithm, SSECustomerKey: u.customerKey, SSECustomerKeyMD5: u.keyMD5,
		CopySourceSSECustomerAlgorithm: u.algorithm, CopySourceSSECustomerKey: u.customerKey, CopySourceSSECustomerKeyMD5: u.keyMD5,
	}
	request := func(o func(*s3.Options)) (*s3.UploadPartCopyOutput, error) { return u.UploadPartCopy(ctx, in, o) }
	out, err := send(u.location, request)
	// SeaweedFS fails the condition for a source that was itself put together from copies, although its ETag matches.
	if status(err) == http.StatusPreconditionFailed {
		in.CopySourceIfMatch = nil
		if out, err = send(u.location, request); err == nil {
			err = from.checkVersion(ctx, r.Version)
		}
	}
	switch {
	case notImplemented(err):
		return errNoCopy
	case errorCode(err) == "NoSuchKey":
		return store.NotFound(from.path)
	case err != nil:
		return err
	case out.CopyPartResult == nil || aws.ToString(out.CopyPartResult.ETag) == "":
		// The server took the request for the upload of an empty part, which the next of that number replaces.
		return errNoCopy
	}
	u.note(part, out.CopyPartResult.ETag)
	return nil
}

// checkVersion fails if a file has been replaced since it had a version.
func (p location) checkVersion(ctx context.Context, version string) error {
	store.NoteStat(ctx)
	head, err := p.Head(ctx)
	if err == nil && head.Version != version {
		return store.Changed(p.path)
	}
	return err
}

// checkSize removes a completed file whose size is wrong, since a server may copy another range than it was asked to.
func (u *upload) checkSize(ctx context.Context, size int64) error {
	store.NoteStat(ctx)
	head, err := u.Head(ctx)
	if err == nil && head.Size != size {
		err = fmt.Errorf("the server put together %d bytes instead of %d; set s3.server-side-copy=false", head.Size, size)
	}
	if err != nil {
		_ = u.store.Delete(ctx, u.path) // A file that cannot be deleted is left as an orphan.
	}
	return err
}
