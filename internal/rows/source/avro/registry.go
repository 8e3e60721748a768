// Package avro reads messages in Confluent's wire format: the id of a schema in a registry, and then a value in Avro's
// binary encoding. It turns each into JSON, and leaves the rest to the readers of JSON rows and of change events.
//
// For the schema record{id: long, day: ["null", date]}, which has the id 7:
//
//	message  00 00000007 02 02 96b402
//	row      {"id":1,"day":"2024-01-01"}
//
// A change event becomes what Kafka Connect's JSON converter would have written, with its schema, so that package
// debezium applies one set of rules to both. Schemas are fetched as messages arrive, and decoding never waits for one.
package avro

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/outage"
	"github.com/nilas-io/nilas/internal/rows/source/kafka"
	"github.com/nilas-io/nilas/internal/rows/source/message"
	"github.com/nilas-io/nilas/internal/secret"
)

// Registry holds the schemas that messages have named so far. One goroutine fetches them, in Teach, and any number may
// decode with them.
type Registry struct {
	client  *sr.Client
	server  *outage.Server
	endless bool
	// name is how errors call the registry, and secrets are the texts that errors must not show.
	name    string
	secrets []string

	// schemas has a *writer for each schemaID.
	schemas sync.Map
	// usable is the latest value schema that Teach found to be usable, or nil. It saves a look-up for each message.
	usable *writer
	// missing has when the registry last said that it lacks a schema.
	missing map[schemaID]time.Time
}

// schemaID is a number, or else a GUID.
type schemaID struct {
	number int
	guid   string
}

func (id schemaID) String() string { return "schema " + cmp.Or(id.guid, fmt.Sprint(id.number)) }

// part is the key or the value of a message. It is the name of the header that may have the id of its schema.
type part string

const key, value part = "__key_schema_id", "__value_schema_id"

// locate returns the schema that a part of a message names, if it names one, and the bytes to decode.
func (p part) locate(m *message.Message) (id schemaID, body []byte, named bool) {
	if body = m.Value; p == key {
		body = m.Key
	}
	if body == nil {
		return id, nil, false
	}
	var wire sr.ConfluentHeader
	var err error
	for _, h := range slices.Backward(m.Headers) {
		if h.Key == string(p) {
			id.number, id.guid, _, err = wire.DecodeIDOrGUID(h.Value)
			return id, body, err == nil
		}
	}
	id.number, body, err = wire.DecodeID(body)
	return id, body, err == nil
}

const prefix = "schema.registry."

// Open returns the registry that Kafka's client settings name, or nil if they name none. It makes no request.
// endless is set for a stream without an end, which waits out an outage of any length.
func Open(settings map[string]string, endless bool) (*Registry, error) {
	own := map[string]string{}
	for name, text := range settings {
		if name, ok := strings.CutPrefix(name, prefix); ok {
			own[name] = text
		} else if strings.HasPrefix(name, "basic.auth.") || strings.HasPrefix(name, "bearer.auth.") {
			own[name] = cmp.Or(settings[prefix+name], text)
		}
	}
	if own["url"] == "" {
		return nil, nil
	}
	r := &Registry{server: &outage.Server{}, endless: endless, missing: map[schemaID]time.Time{}}
	var addresses []string
	userInfo, token := own["basic.auth.user.info"], own["bearer.auth.token"]
	for address := range strings.SplitSeq(own["url"], ",") {
		u, err := url.Parse(strings.TrimSpace(address))
		if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" || strings.Contains(u.Path+u.RawQuery+u.Fragment, "@") {
			return nil, errs.Invalid("the setting %surl must be one or more URLs such as https://HOST:8081, between commas; "+
				"a password goes in %[1]sbasic.auth.user.info", prefix)
		}
		if password, _ := u.User.Password(); u.User != nil {
			userInfo = cmp.Or(userInfo, u.User.Username()+":"+password)
		}
		u.User = nil
		addresses = append(addresses, u.String())
	}
	if source := strings.ToUpper(own["bearer.auth.credentials.source"]); source != "" && source != "STATIC_TOKEN" {
		return nil, errs.Unsupported("the setting bearer.auth.credentials.source is %s, but Nilas takes only a token: set %sbearer.auth.token", source, prefix)
	}
	if strings.EqualFold(own["basic.auth.credentials.source"], "SASL_INHERIT") {
		return nil, errs.Unsupported("Nilas does not send the broker's password to the schema registry: set %sbasic.auth.user.info", prefix)
	}
	tls, err := kafka.TLS(own, prefix)
	if err != nil {
		return nil, err
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.TLSClientConfig = tls
	options := []sr.ClientOpt{
		sr.URLs(addresses...), sr.UserAgent("nilas"), sr.BearerToken(token),
		sr.HTTPClient(&http.Client{Transport: transport, Timeout: 30 * time.Second}),
		sr.PreReq(func(req *http.Request) error { // Confluent Cloud wants these beside a token.
			for header, name := range map[string]string{"target-sr-cluster": "logical.cluster", "Confluent-Identity-Pool-Id": "identity.pool.id"} {
				if text := own["bearer.auth."+name]; text != "" {
					req.Header.Set(header, text)
				}
			}
			return nil
		}),
	}
	user, password, complete := strings.Cut(userInfo, ":")
	if complete {
		options = append(options, sr.BasicAuth(user, password))
	} else if userInfo != "" {
		return nil, errs.Invalid("the setting %sbasic.auth.user.info must be USER:PASSWORD", prefix)
	}
	r.name, r.secrets = "the schema registry at "+secret.Text(strings.Join(addresses, ",")), []string{password, token}
	r.client, err = sr.NewClient(options...)
	return r, err
}

// Batches is a source of messages, such as a consumer's.
type Batches = func(context.Context) iter.Seq2[message.Batch, error]

// Teach passes the batches on, each after the schemas that it names have been fetched. It ends with an error before a
// message whose schema cannot be fetched or used. A nil registry leaves the batches alone.
func (r *Registry) Teach(batches Batches) Batches {
	if r == nil {
		return batches
	}
	return func(ctx context.Context) iter.Seq2[message.Batch, error] {
		return func(yield func(message.Batch, error) bool) {
			for batch, err := range batches(ctx) {
				// The messages before a new schema go ahead, so that they are committed even if the registry is down.
				for i := 0; i < len(batch.Messages) && err == nil; i++ {
					m := &batch.Messages[i]
					if r.knows(key, m) && r.knows(value, m) {
						continue
					}
					if i > 0 && !yield(message.Batch{Partition: batch.Partition, Messages: batch.Messages[:i], Next: m.Offset}, nil) {
						return
					}
					batch.Messages, i = batch.Messages[i:], 0
					if err = r.learn(ctx, m); err != nil {
						batch, err = message.Batch{}, fmt.Errorf("%s, offset %d: %w", m.Partition, m.Offset, err)
					}
				}
				if !yield(batch, err) || err != nil {
					return
				}
			}
		}
	}
}

// A schema that the registry lacked is asked for again after askAgain. Damaged messages name any number of those.
const askAgain, mostMissing = 10 * time.Second, 1024

// knows reports whether there is nothing to ask the registry about a part of a message.
func (r *Registry) knows(p part, m *message.Message) bool {
	id, _, named := p.locate(m)
	if !named || r.usable != nil && r.usable.id == id {
		return true
	}
	if w := r.writer(id); w != nil {
		if w.err == nil && p == value {
			r.usable = w
		}
		return w.err == nil || p == key
	}
	return time.Since(r.missing[id]) < askAgain
}

// writer returns nil for a schema that the registry lacks.
func (r *Registry) writer(id schemaID) *writer {
	found, _ := r.schemas.Load(id)
	w, _ := found.(*writer)
	return w
}

// learn fetches the schemas of a message. A key may only look as if it named one, so its schema need not be usable.
func (r *Registry) learn(ctx context.Context, m *message.Message) error {
	for _, p := range [...]part{key, value} {
		if r.knows(p, m) {
			continue
		}
		id, _, _ := p.locate(m)
		w, err := r.writer(id), error(nil)
		if w == nil {
			w, err = r.fetch(ctx, id)
		}
		switch {
		case err != nil:
			return err
		case w == nil:
			if len(r.missing) >= mostMissing {
				clear(r.missing)
			}
			r.missing[id] = time.Now()
			continue
		}
		if r.schemas.Store(id, w); p == value && w.err != nil {
			return w.err
		}
	}
	return nil
}

// fetch returns nil if the registry says that it has no such schema.
func (r *Registry) fetch(ctx context.Context, id schemaID) (*writer, error) {
	if id.number > math.MaxInt32 { // A registry takes such a request for a wrong address.
		return nil, nil
	}
	var found sr.SubjectSchema
	err := r.ask(ctx, func() (err error) {
		if id.guid != "" {
			found, err = r.client.SchemaByGUID(ctx, id.guid)
		} else {
			found.Schema, err = r.client.SchemaByID(ctx, id.number)
		}
		// The registry's own "not found" is an answer, unlike a 404 from another kind of server.
		if reply, ok := errors.AsType[*sr.ResponseError](err); ok && reply.ErrorCode == sr.ErrSchemaNotFound.Code {
			found.ID = -1
			return nil
		}
		return err
	})
	switch {
	case err != nil:
		return nil, fmt.Errorf("cannot get %s from %s: %w", id, r.name, err)
	case found.ID < 0:
		return nil, nil
	case found.Type == sr.TypeJSON:
		return &writer{id: id}, nil
	case found.Type != sr.TypeAvro:
		return &writer{id: id, err: errs.Unsupported("%s is Protobuf, and Nilas reads only Avro and JSON: write the topic with one of those converters", id)}, nil
	}
	texts, err := r.referred(ctx, found.Schema, map[sr.SchemaReference]bool{})
	if err != nil {
		return nil, fmt.Errorf("cannot get what %s refers to from %s: %w", id, r.name, err)
	}
	return newWriter(id, texts), nil
}

const mostReferences = 1000

// referred returns the text of a schema, after those of all that it refers to and that are not in seen.
func (r *Registry) referred(ctx context.Context, s sr.Schema, seen map[sr.SchemaReference]bool) (texts []string, err error) {
	for _, ref := range s.References {
		if ref.Name = ""; seen[ref] {
			continue
		}
		if seen[ref] = true; len(seen) > mostReferences {
			return nil, errs.Invalid("it refers to more than %d schemas, which is the limit", mostReferences)
		}
		var found sr.SubjectSchema
		if err := r.ask(ctx, func() (err error) {
			found, err = r.client.SchemaByVersion(sr.WithParams(ctx, sr.ShowDeleted), ref.Subject, ref.Version)
			return err
		}); err != nil {
			return nil, fmt.Errorf("subject %q, version %d: %w", ref.Subject, ref.Version, err)
		}
		before, err := r.referred(ctx, found.Schema, seen)
		if err != nil {
			return nil, err
		}
		texts = append(texts, before...)
	}
	return append(texts, s.Schema), nil
}

// ask makes a request. Once the registry has answered, it waits through an outage.
func (r *Registry) ask(ctx context.Context, request func() error) error {
	for {
		err := r.server.Do(ctx, r.name, outage.Passing, func() error {
			err := request()
			if reply, ok := errors.AsType[*sr.ResponseError](err); ok {
				return refusal{reply.StatusCode, secret.Without(reply.Error(), r.secrets)}
			}
			return err
		})
		if down, ok := errors.AsType[*outage.Error](err); !ok || !r.endless || down.Lasted < outage.Patience || ctx.Err() != nil {
			return err
		}
		r.server = outage.Known()
	}
}

// refusal is a reply other than success.
type refusal struct {
	status int
	text   string
}

func (e refusal) HTTPStatusCode() int { return e.status }

func (e refusal) Error() string {
	text := fmt.Sprintf("it answers %d %.200q", e.status, e.text)
	switch e.status {
	case http.StatusUnauthorized, http.StatusForbidden:
		text += "; check the setting " + prefix + "basic.auth.user.info or " + prefix + "bearer.auth.token"
	case http.StatusNotFound:
		text += "; check the setting " + prefix + "url"
	}
	return text
}
