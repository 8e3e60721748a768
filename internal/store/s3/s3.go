// Package s3 is the store for S3 and the servers that speak its protocol. Every part that it uploads carries a
// Content-MD5, and a file exists only once its upload is complete.
package s3

import (
	"bytes"
	"cmp"
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go"
	smithyxml "github.com/aws/smithy-go/encoding/xml"
	"github.com/aws/smithy-go/middleware"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/outage"
	"github.com/nilas-io/nilas/internal/store"
	"github.com/nilas-io/nilas/internal/store/object"
)

// Store serves any bucket with one client, which it builds on first use.
type Store struct {
	object.Resolver[location]
	cfg store.Config
	// partSize is the size of the first parts of an upload. Only tests set it; 0 chooses the usual size.
	partSize int
	mu       sync.Mutex
	client   *s3.Client
	endpoint string
	regions  sync.Map // bucket name to its region, where that is not the configured one
	// copies is nil until the server has shown whether it can copy parts.
	copies atomic.Pointer[bool]
}

// New returns a store for the buckets that cfg reaches.
func New(cfg store.Config) *Store {
	s := &Store{cfg: cfg}
	s.Resolver = s.resolve
	return s
}

// location is an object.Location.
type location struct {
	*s3.Client
	policy
	settings    store.Settings
	store       *Store
	path        string
	bucket, key string
}

func (s *Store) resolve(ctx context.Context, path string) (location, error) {
	bucket, key := object.Split(path)
	if bucket == "" {
		return location{}, errs.Invalid("%s names no bucket; write s3://bucket/key", path)
	}
	// A secret key may hold a slash, which ends the bucket before its @.
	if strings.ContainsAny(bucket, ":@") && !strings.HasPrefix(bucket, "arn:") {
		return location{}, errs.Invalid("an s3:// location takes no credentials or port: write s3://bucket/key, " +
			"give the keys in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and the server in s3.endpoint")
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.client == nil {
		client, err := newClient(ctx, s.cfg)
		if err != nil {
			return location{}, fmt.Errorf("%s: %w", path, err)
		}
		s.client, s.endpoint = client, aws.ToString(client.Options().BaseEndpoint)
	}
	p := location{Client: s.client, settings: s.cfg.Effective(ctx), store: s, path: path, bucket: bucket, key: key}
	var err error
	p.policy, err = newPolicy(p.settings, s.endpoint)
	if err = cmp.Or(err, checkAccess(p.settings, bucket)); err != nil {
		return location{}, fmt.Errorf("%s: %w", path, err)
	}
	return p, nil
}

// Settings implements store.Store. The endpoint is the one in use, which may come from the AWS configuration.
func (s *Store) Settings(ctx context.Context, path string) (store.Settings, error) {
	p, err := s.resolve(ctx, path)
	if err != nil {
		return nil, err
	}
	p.settings[store.EndpointKey] = s.endpoint
	return p.settings, nil
}

// send makes a request, and makes it once more if the answer says how to do better: in the bucket's own
// region, or with renewed credentials.
func send[T any](p location, request func(option func(*s3.Options)) (T, error)) (T, error) {
	inRegion := func(o *s3.Options) {
		if region, ok := p.store.regions.Load(p.bucket); ok {
			o.Region, _ = region.(string)
		}
	}
	out, err := request(inRegion)
	reply, answered := errors.AsType[*smithyhttp.ResponseError](err)
	if !answered {
		return out, err
	}
	status, region := reply.HTTPStatusCode(), reply.Response.Header.Get("X-Amz-Bucket-Region")
	cache, renewable := p.Options().Credentials.(*aws.CredentialsCache)
	switch code := errorCode(err); {
	case renewable && (code == "ExpiredToken" || code == "TokenRefreshRequired"):
		cache.Invalidate()
	case region != "" && (status == http.StatusMovedPermanently || status == http.StatusBadRequest):
		p.store.regions.Store(p.bucket, region)
	default:
		return out, err
	}
	return request(inRegion)
}

// withMD5 sends Content-MD5 in place of the CRC32 that the SDK adds where S3 demands a checksum. Some servers know only
// the former, and some refuse a request that has both.
func withMD5(o *s3.Options) {
	o.APIOptions = append(o.APIOptions, func(stack *middleware.Stack) error {
		_, _ = stack.Initialize.Remove("AWSChecksum:SetupInputContext") // Not every operation has it.
		return smithyhttp.AddContentChecksumMiddleware(stack)
	})
}

// withErrorsInSuccess takes an error in the body of a 200 answer for a 500. S3 sends the status of a slow request before
// it knows the outcome, and the SDK does not look for that in listings and batch deletes.
func withErrorsInSuccess(o *s3.Options) {
	look := func(ctx context.Context, in middleware.DeserializeInput, next middleware.DeserializeHandler) (middleware.DeserializeOutput, middleware.Metadata, error) {
		out, metadata, err := next.HandleDeserialize(ctx, in)
		if reply, ok := out.RawResponse.(*smithyhttp.Response); ok && err == nil && reply.StatusCode == http.StatusOK {
			var seen bytes.Buffer
			if root, _ := smithyxml.FetchRootElement(xml.NewDecoder(io.TeeReader(reply.Body, &seen))); root.Name.Local == "Error" {
				reply.StatusCode = http.StatusInternalServerError
			}
			reply.Body = struct {
				io.Reader
				io.Closer
			}{io.MultiReader(&seen, reply.Body), reply.Body}
		}
		return out, metadata, err
	}
	o.APIOptions = append(o.APIOptions, func(stack *middleware.Stack) error {
		return stack.Deserialize.Insert(middleware.DeserializeMiddlewareFunc("ErrorsInSuccess", look), "OperationDeserializer", middleware.After)
	})
}

func (p location) Open(ctx context.Context, r store.Range) (object.Answer, error) {
	in := &s3.GetObjectInput{
		Bucket: &p.bucket, Key: &p.key, IfMatch: optional(r.Version), Range: optional(object.RangeHeader(r)),
		SSECustomerAlgorithm: p.algorithm, SSECustomerKey: p.customerKey, SSECustomerKeyMD5: p.keyMD5,
	}
	out, err := send(p, func(o func(*s3.Options)) (*s3.GetObjectOutput, error) { return p.GetObject(ctx, in, o) })
	if status(err) == http.StatusRequestedRangeNotSatisfiable {
		return object.Answer{}, object.ErrPastEnd
	} else if err != nil {
		return object.Answer{}, p.Failed("read", err)
	}
	return object.Answer{Body: out.Body, Length: out.ContentLength, Range: out.ContentRange, Version: aws.ToString(out.ETag)}, nil
}

func (p location) Head(ctx context.Context) (object.Head, error) {
	in := &s3.HeadObjectInput{
		Bucket: &p.bucket, Key: &p.key,
		SSECustomerAlgorithm: p.algorithm, SSECustomerKey: p.customerKey, SSECustomerKeyMD5: p.keyMD5,
	}
	out, err := send(p, func(o func(*s3.Options)) (*s3.HeadObjectOutput, error) { return p.HeadObject(ctx, in, o) })
	if err != nil {
		return object.Head{}, p.Failed("read", err)
	}
	return object.Head{Size: aws.ToInt64(out.ContentLength), Modified: aws.ToTime(out.LastModified), Version: aws.ToString(out.ETag)}, nil
}

func status(err error) int {
	if reply, ok := errors.AsType[*smithyhttp.ResponseError](err); ok {
		return reply.HTTPStatusCode()
	}
	return 0
}

func errorCode(err error) string {
	if api, ok := errors.AsType[smithy.APIError](err); ok {
		return api.ErrorCode()
	}
	return ""
}

// notImplemented reports whether the server lacks an operation. GCS says so with the status 400.
func notImplemented(err error) bool {
	return status(err) == http.StatusNotImplemented || status(err) == http.StatusMethodNotAllowed || errorCode(err) == "NotImplemented"
}

// Failed shortens the SDK's error to its cause and what to do about it.
func (p location) Failed(verb string, err error) error {
	down, _ := errors.AsType[*outage.Error](err)
	api, refused := errors.AsType[smithy.APIError](err)
	unsent, unreachable := errors.AsType[*smithyhttp.RequestSendError](err)
	unsigned, _ := errors.AsType[*signingError](err)
	switch status := status(err); {
	case errors.Is(err, context.Canceled):
		err = context.Canceled
	case errorCode(err) == "NoSuchBucket":
		// Not ErrNotFound: a wrong bucket should not pass for a file that is already gone. The answer to a HEAD has no
		// code, so Stat cannot tell the two apart.
		err = fmt.Errorf("the bucket %s does not exist", p.bucket)
	case status == http.StatusNotFound && verb == "read":
		return store.NotFound(p.path)
	case status == http.StatusPreconditionFailed && verb == "read":
		return store.Changed(p.path)
	case unsigned != nil:
		err = unsigned
	case errorCode(err) == "InvalidPart" && !p.equalParts:
		err = fmt.Errorf("%w; if the server wants parts of one size, set s3.equal-parts=true", api)
	case refused && status == http.StatusForbidden:
		err = fmt.Errorf("%w; check the credentials and what they may do", api)
		// Other codes are about bad or expired credentials. The answer to a HEAD has only its status for a code.
		if code := api.ErrorCode(); code == "AccessDenied" || code == "Forbidden" {
			err = errs.Mark(fs.ErrPermission, "%w", err)
		}
	case refused:
		err = api
	case unreachable:
		err = fmt.Errorf("%w; check s3.endpoint and the network", unsent.Err)
	case strings.Contains(err.Error(), "get credentials"):
		err = fmt.Errorf("no S3 credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or s3.anonymous=true for a public bucket (%w)", errors.Unwrap(err))
	}
	if down != nil && !errors.Is(err, down) {
		err = &outage.Error{Cause: err, Lasted: down.Lasted}
	}
	return fmt.Errorf("cannot %s %s: %w", verb, p.path, err)
}
