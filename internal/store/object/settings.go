package object

import (
	"cmp"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nilas-io/nilas/internal/display"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/store"
)

// Settings reads properties and keeps the first thing that is wrong with them. No message quotes a value, since it
// may be a secret.
type Settings struct {
	Props store.Settings
	Err   error
}

// Text returns the first of keys that is set.
func (s *Settings) Text(keys ...string) string {
	for _, key := range keys {
		if v := s.Props[key]; v != "" {
			return v
		}
	}
	return ""
}

// Refuse notes what a setting should have been.
func (s *Settings) Refuse(key, want string) {
	s.Err = cmp.Or(s.Err, errs.Invalid("the setting %s must be %s", key, want))
}

// Flag returns a setting that is true or false.
func (s *Settings) Flag(key string, fallback bool) bool {
	if s.Props[key] == "" {
		return fallback
	}
	v, err := strconv.ParseBool(strings.ToLower(s.Props[key]))
	if err != nil {
		s.Refuse(key, "true or false")
	}
	return v
}

// Seconds returns a setting that is a positive number of seconds.
func (s *Settings) Seconds(key string, fallback time.Duration) time.Duration {
	if s.Props[key] == "" {
		return fallback
	}
	d, err := time.ParseDuration(strings.TrimSuffix(s.Props[key], "s") + "s")
	if err != nil || d <= 0 {
		s.Refuse(key, "a positive number of seconds")
	}
	return d
}

// Address returns a URL, with the given scheme if it names none, or nil if key is unset.
func (s *Settings) Address(key, scheme string) *url.URL {
	text := s.Props[key]
	if text == "" {
		return nil
	}
	if !strings.Contains(text, "://") {
		text = scheme + "://" + text
	}
	u, err := url.Parse(text)
	if err != nil || u.Host == "" {
		s.Refuse(key, "a URL such as http://host:9000")
		return nil
	}
	return u
}

// CannotHonour refuses a setting that it would be unsafe to ignore.
func CannotHonour(key, reason string) error {
	return errs.Unsupported("the setting %s cannot be honoured, since %s; to do without it, use {Options.Config} %[1]s=", key, reason)
}

// Keys describes the settings of one cloud.
type Keys struct {
	// Prefixes start the keys that look like the cloud's.
	Prefixes []string
	// Heeded are the keys that are either honoured or refused by name. A key that ends in a dot is a prefix.
	Heeded []string
	// Protective lists, for a message, the keys that choose the server and protect files.
	Protective string
}

// plainKey gives the spellings of a key one form, in lower case and with hyphens.
func plainKey(key string) string {
	return strings.ReplaceAll(strings.ReplaceAll(strings.ToLower(key), ".", "-"), "_", "-")
}

// Ignored returns the keys of props that look like the cloud's but have no effect.
func (k Keys) Ignored(props store.Settings) []string {
	known := props.Only(k.Heeded...)
	return slices.DeleteFunc(slices.Sorted(maps.Keys(props)), func(key string) bool {
		starts := func(prefix string) bool { return strings.HasPrefix(plainKey(key), plainKey(prefix)) }
		return props[key] == "" || known[key] != "" || !slices.ContainsFunc(k.Prefixes, starts)
	})
}

// protective matches what other tools call their settings for encryption, access and the server.
var protective = regexp.MustCompile(`-(sse|kms|acl)(-|$)|encrypt|endpoint-?(url|override)|^gcs-endpoint$`)

// CheckSpelling refuses an unknown key that was probably meant to protect data. A misspelt endpoint would send
// requests to the cloud's own servers, and a misspelt key would leave files with the bucket's default encryption.
func (k Keys) CheckSpelling(props store.Settings) error {
	for _, key := range k.Ignored(props) {
		plain := plainKey(key)
		for _, heeded := range k.Heeded {
			if display.Distance(plain, plainKey(heeded)) <= min(len(heeded)/5, 2) {
				return errs.Invalid("the setting %s is not known; did you mean %s?", key, heeded)
			}
		}
		if protective.MatchString(plain) {
			return errs.Invalid("the setting %s is not known, and would have no effect: use %s, or set it to nothing", key, k.Protective)
		}
	}
	return nil
}
