package store

import (
	"context"
	"net/http"
	"time"
)

// Config says how to reach remote storage.
type Config struct {
	// Props are catalog and storage settings as PyIceberg and Java spell them, such as s3.endpoint.
	// Those that do not concern storage are ignored.
	Props map[string]string
	// Overrides are those of Props that the caller gave explicitly. They also win over a table's and a task's.
	Overrides map[string]string
	// Vendors has the source of the credentials that a catalog vends for a cloud. They replace those in Props and the
	// cloud's usual chain.
	Vendors map[Cloud]Vendor
	// Sign, if set, signs the requests to S3 when the settings ask for remote signing.
	Sign func(context.Context, SignRequest) (Signed, error)
}

// Effective returns the settings for a request. They are Props, overridden by the settings that a Protected store has
// put in ctx, and those in turn by Overrides.
func (c Config) Effective(ctx context.Context) Settings {
	protection, _ := ctx.Value(protectionKey{}).(Settings)
	return Layer(c.Props, protection, c.Overrides)
}

// Cloud is a kind of object store. Its value is the prefix of its settings.
type Cloud string

const (
	S3    Cloud = "s3."
	GCS   Cloud = "gcs."
	Azure Cloud = "adls."
)

// CloudOf returns the kind of object store that a location is in, or "" for any other location.
func CloudOf(path string) Cloud {
	switch Scheme(path) {
	case "s3", "s3a", "s3n":
		return S3
	case "gs":
		return GCS
	case "abfs", "abfss", "wasb", "wasbs":
		return Azure
	}
	return ""
}

// EndpointKey returns the setting that names another server than the cloud's own.
func (c Cloud) EndpointKey() string {
	switch c {
	case GCS:
		return "gcs.service.host"
	case Azure:
		return "adls.endpoint"
	}
	return EndpointKey
}

// Vendor returns settings that hold credentials, and when those expire. It is asked again shortly before that, and
// when the server says that they have expired.
type Vendor func(context.Context) (Settings, time.Time, error)

// SignRequest is a request to S3, as Iceberg's REST protocol describes it to a remote signer.
type SignRequest struct {
	Region  string      `json:"region"`
	Method  string      `json:"method"`
	URI     string      `json:"uri"`
	Headers http.Header `json:"headers"`
	// Body is given only for a batch of deletes, whose URI does not name the files.
	Body string `json:"body,omitempty"`
}

// Signed is the answer to a SignRequest.
type Signed struct {
	URI     string              `json:"uri"`
	Headers map[string][]string `json:"headers"`
}
