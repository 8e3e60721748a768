package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/aws"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/meta/catalog/driver"
	"github.com/nilas-io/nilas/internal/secret"
)

var (
	jaasOption = regexp.MustCompile(`([\w.]+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'|([^\s;]+))`)
	jaasEscape = regexp.MustCompile(`\\(.)`)
)

// jaas returns the options of Java's login module, such as username.
func (s *settings) jaas() map[string]string {
	options := map[string]string{}
	for _, match := range jaasOption.FindAllStringSubmatch(s.get("sasl.jaas.config"), -1) {
		options[match[1]] = jaasEscape.ReplaceAllString(match[2]+match[3], "$1") + match[4]
	}
	return options
}

func (s *settings) sasl(ctx context.Context) (sasl.Mechanism, error) {
	jaas, name := s.jaas(), strings.ToUpper(s.get("sasl.mechanism", "sasl.mechanisms"))
	switch name {
	case "OAUTHBEARER":
		return s.oauth(jaas)
	case "AWS_MSK_IAM":
		return s.iam(ctx, jaas)
	case "PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512":
	default:
		return nil, errs.Invalid("the setting kafka.sasl.mechanism is %q; use PLAIN, SCRAM-SHA-256, SCRAM-SHA-512, OAUTHBEARER or AWS_MSK_IAM", name)
	}
	user, password := cmp.Or(s.get("sasl.username"), jaas["username"]), cmp.Or(s.get("sasl.password"), jaas["password"])
	switch auth := (scram.Auth{User: user, Pass: password}); {
	case user == "" || password == "":
		return nil, errs.Invalid("%s needs the settings kafka.sasl.username and kafka.sasl.password; the variable NILAS_KAFKA_SASL_PASSWORD can hold the password", name)
	case name == "SCRAM-SHA-256":
		return auth.AsSha256Mechanism(), nil
	case name == "SCRAM-SHA-512":
		return auth.AsSha512Mechanism(), nil
	}
	return plain.Auth{User: user, Pass: password}.AsMechanism(), nil
}

func (s *settings) oauth(jaas map[string]string) (sasl.Mechanism, error) {
	const prefix = "sasl.oauthbearer."
	extensions := map[string]string{}
	for option, value := range jaas {
		if name, ok := strings.CutPrefix(option, "extension_"); ok {
			extensions[name] = value
		}
	}
	for pair := range strings.SplitSeq(s.get(prefix+"extensions"), ",") {
		if name, value, ok := strings.Cut(strings.TrimSpace(pair), "="); ok {
			extensions[name] = value
		}
	}
	s.get(prefix+"method", "sasl.login.callback.handler.class") // Other clients choose the method by these. Here the settings below decide.
	grant := clientcredentials.Config{
		TokenURL:     s.get(prefix + "token.endpoint.url"),
		ClientID:     cmp.Or(s.get(prefix+"client.id", prefix+"client.credentials.client.id"), jaas["clientId"]),
		ClientSecret: cmp.Or(s.get(prefix+"client.secret", prefix+"client.credentials.client.secret"), jaas["clientSecret"]),
		Scopes:       strings.Fields(cmp.Or(s.get(prefix+"scope"), jaas["scope"])),
	}
	var token func(context.Context) (string, error)
	switch file, isFile := strings.CutPrefix(grant.TokenURL, "file:"); {
	case s.get(prefix+"token") != "":
		fixed := s.get(prefix + "token")
		token = func(context.Context) (string, error) { return fixed, nil }
	case isFile:
		token = func(context.Context) (string, error) {
			text, err := os.ReadFile(file)
			return strings.TrimSpace(string(text)), err
		}
	case grant.TokenURL != "" && grant.ClientID != "":
		token = func(ctx context.Context) (string, error) { return requestToken(ctx, grant) }
	default:
		return nil, errs.Invalid("OAUTHBEARER needs the settings kafka.%stoken.endpoint.url, client.id and client.secret, or kafka.%[1]stoken", prefix)
	}
	// The client asks for each connection, and again before the broker ends its session.
	return oauth.Oauth(func(ctx context.Context) (auth oauth.Auth, err error) {
		auth.Extensions = extensions
		auth.Token, err = token(ctx)
		return auth, err
	}), nil
}

func requestToken(ctx context.Context, grant clientcredentials.Config) (string, error) {
	token, err := grant.Token(context.WithValue(ctx, oauth2.HTTPClient, &http.Client{Timeout: 30 * time.Second}))
	if err == nil {
		return token.AccessToken, nil
	}
	failure := fmt.Errorf("cannot get a token for Kafka from %s: %s", secret.Text(grant.TokenURL), secret.Without(err.Error(), []string{grant.ClientSecret}))
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		if status := refusal.Response.StatusCode; status < http.StatusInternalServerError && status != http.StatusTooManyRequests {
			return "", final{errs.Invalid("%w; check the settings kafka.sasl.oauthbearer.*", failure)}
		}
	}
	return "", failure
}

// iam signs in to Amazon MSK with the credentials that AWS's tools would use.
func (s *settings) iam(ctx context.Context, jaas map[string]string) (sasl.Mechanism, error) {
	s.get("sasl.client.callback.handler.class") // Java's client needs it to find the mechanism.
	config, err := driver.AWSConfig(ctx, iceberg.Properties{"profile-name": jaas["awsProfileName"]}, "")
	if err != nil {
		return nil, err
	}
	return aws.ManagedStreamingIAM(func(ctx context.Context) (aws.Auth, error) {
		keys, err := config.Credentials.Retrieve(ctx)
		return aws.Auth{AccessKey: keys.AccessKeyID, SecretKey: keys.SecretAccessKey, SessionToken: keys.SessionToken, UserAgent: "nilas"}, err
	}), nil
}
