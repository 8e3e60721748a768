package s3

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/nilas-io/nilas/internal/store"
	"github.com/nilas-io/nilas/internal/store/object"
)

// maxDeleteBatch is S3's limit on the keys of one request.
const maxDeleteBatch = 1000

// passingCodes are the errors for one key of a batch after which that key is sent again.
var passingCodes = []string{"InternalError", "ServiceUnavailable", "SlowDown", "OperationAborted"}

// Delete implements store.Store. As in Java, files first get the tags of s3.delete.tags.*. With s3.delete-enabled=false
// they are only tagged, and not deleted.
func (s *Store) Delete(ctx context.Context, paths ...string) error {
	files, err := s.Files(ctx, paths)
	if len(files) == 0 {
		return err
	}
	settings := files[0].settings
	if err := settings.CheckDelete(); err != nil {
		return store.Failed("delete", paths[0], err)
	}
	if tags := settings.Prefixed(store.DeleteTagPrefix); len(tags) > 0 {
		tag := func(ctx context.Context, p location) error { return p.addTags(ctx, tags) }
		if err := object.Each(ctx, files, tag); err != nil || settings.DeletesDisabled() {
			return err
		}
	}
	return deleteFiles(ctx, files)
}

// addTags keeps the file's other tags. A file that is gone needs none.
func (p location) addTags(ctx context.Context, tags map[string]string) error {
	old, err := send(p, func(o func(*s3.Options)) (*s3.GetObjectTaggingOutput, error) {
		return p.GetObjectTagging(ctx, &s3.GetObjectTaggingInput{Bucket: &p.bucket, Key: &p.key}, o)
	})
	if err == nil {
		all := slices.DeleteFunc(old.TagSet, func(t types.Tag) bool {
			_, replaced := tags[aws.ToString(t.Key)]
			return replaced
		})
		for key, value := range tags {
			all = append(all, types.Tag{Key: &key, Value: &value})
		}
		in := &s3.PutObjectTaggingInput{Bucket: &p.bucket, Key: &p.key, Tagging: &types.Tagging{TagSet: all}}
		_, err = send(p, func(o func(*s3.Options)) (*s3.PutObjectTaggingOutput, error) {
			return p.PutObjectTagging(ctx, in, o, withMD5)
		})
	}
	if err != nil && errorCode(err) != "NoSuchKey" {
		return p.Failed("tag", err)
	}
	return nil
}

func deleteFiles(ctx context.Context, all []location) error {
	var singles []location
	byBucket := map[string][]location{}
	for _, p := range all {
		if fitsXML(p.key) {
			byBucket[p.bucket] = append(byBucket[p.bucket], p)
		} else {
			singles = append(singles, p)
		}
	}
	for _, files := range byBucket {
		for batch := range slices.Chunk(files, maxDeleteBatch) {
			if err := deleteBatch(ctx, batch); errors.Is(err, errNoBatch) {
				singles = append(singles, batch...)
			} else if err != nil {
				return err
			}
		}
	}
	return object.Each(ctx, singles, deleteFile)
}

func deleteFile(ctx context.Context, p location) error {
	in := &s3.DeleteObjectInput{Bucket: &p.bucket, Key: &p.key}
	_, err := send(p, func(o func(*s3.Options)) (*s3.DeleteObjectOutput, error) { return p.DeleteObject(ctx, in, o) })
	if err != nil && errorCode(err) != "NoSuchKey" {
		return p.Failed("delete", err)
	}
	return nil
}

var errNoBatch = errors.New("the server does not delete in batches")

// fitsXML reports whether a key can be named in a batch. The encoder replaces what XML cannot carry, and would thereby
// name another key.
func fitsXML(key string) bool {
	return !strings.ContainsFunc(key, func(r rune) bool { return r < ' ' || r >= utf8.RuneError && r <= 0xFFFF })
}

// deleteBatch deletes files of one bucket. S3 throttles and fails key by key, in an answer that counts as a success,
// so the SDK does not try those again.
func deleteBatch(ctx context.Context, batch []location) error {
	p := batch[0]
	keys := make([]types.ObjectIdentifier, len(batch))
	for i := range batch {
		keys[i].Key = &batch[i].key
	}
	for attempt := 1; ; attempt++ {
		in := &s3.DeleteObjectsInput{Bucket: &p.bucket, Delete: &types.Delete{Objects: keys, Quiet: new(true)}}
		out, err := send(p, func(o func(*s3.Options)) (*s3.DeleteObjectsOutput, error) {
			return p.DeleteObjects(ctx, in, o, withMD5, withErrorsInSuccess)
		})
		if notImplemented(err) {
			return errNoBatch
		} else if err != nil {
			return p.Failed("delete", err)
		}
		left := map[string]bool{}
		for _, e := range out.Errors {
			switch code, key := aws.ToString(e.Code), aws.ToString(e.Key); {
			case code == "NoSuchKey":
			case attempt < object.MaxAttempts && slices.Contains(passingCodes, code):
				left[key] = true
			default:
				return fmt.Errorf("cannot delete %s%s: %s: %s", strings.TrimSuffix(p.path, p.key), key, code, aws.ToString(e.Message))
			}
		}
		if len(left) == 0 {
			return nil
		}
		// Only keys that were asked for are sent, whatever the answer names.
		if keys = slices.DeleteFunc(keys, func(k types.ObjectIdentifier) bool { return !left[*k.Key] }); len(keys) < len(left) {
			return fmt.Errorf("cannot delete %s and other files: the server reports a failure for a key that was not asked for", p.path)
		}
		store.NoteRetry(ctx)
		if err := object.Pauses.Wait(ctx, attempt-1); err != nil {
			return p.Failed("delete", err)
		}
	}
}
