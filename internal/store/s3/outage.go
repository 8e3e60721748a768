package s3

import (
	"context"
	"errors"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	awsretry "github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/smithy-go/middleware"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/nilas-io/nilas/internal/display"
	"github.com/nilas-io/nilas/internal/outage"
	"github.com/nilas-io/nilas/internal/store"
)

// waiting returns the option that makes a client's requests wait for the end of an outage. Each time that it tries
// again, the SDK makes its whole series of attempts.
func waiting() func(*middleware.Stack) error {
	var server outage.Server
	passing := func(err error) bool {
		_, spent := errors.AsType[*awsretry.MaxAttemptsError](err)
		return spent || outage.Passing(err)
	}
	wait := func(ctx context.Context, in middleware.FinalizeInput, next middleware.FinalizeHandler) (
		out middleware.FinalizeOutput, metadata middleware.Metadata, _ error,
	) {
		request, _ := in.Request.(*smithyhttp.Request)
		again := false
		err := server.Do(ctx, "S3", passing, func() (err error) {
			if again {
				store.NoteRetry(ctx)
				if err := request.RewindStream(); err != nil {
					return err
				}
			}
			again = true
			out, metadata, err = next.HandleFinalize(ctx, in)
			return err
		})
		return out, metadata, err
	}
	return func(stack *middleware.Stack) error {
		return stack.Finalize.Insert(middleware.FinalizeMiddlewareFunc("WaitOutOutage", wait), "Retry", middleware.Before)
	}
}

// warnOfUpload says that an upload could not be aborted. Its parts are in no listing of files, and take up space.
func (u *upload) warnOfUpload(ctx context.Context) {
	command := []string{"aws s3api abort-multipart-upload"}
	values := []string{u.bucket, u.key, aws.ToString(u.id), aws.ToString(u.Options().BaseEndpoint)}
	for i, flag := range strings.Fields("--bucket= --key= --upload-id= --endpoint-url=") {
		if values[i] != "" {
			command = append(command, display.Quote(flag+values[i]))
		}
	}
	outage.Warn(ctx, "left an unfinished upload of %s, whose parts take up space until a lifecycle rule or this command removes them: %s",
		u.path, strings.Join(command, " "))
}
