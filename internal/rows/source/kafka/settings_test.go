package kafka

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func parse(text string) *settings {
	values := map[string]string{}
	for pair := range strings.SplitSeq(text, "|") {
		key, value, _ := strings.Cut(pair, "=")
		values[key] = value
	}
	return newSettings(values)
}

// firstMessage returns what a mechanism sends to a broker first. It makes no connection to the host.
func firstMessage(t *testing.T, s *settings, host string) (string, error) {
	mechanism, err := s.sasl(t.Context())
	require.NoError(t, err)
	assert.Empty(t, s.unused())
	_, first, err := mechanism.Authenticate(t.Context(), host)
	return string(first), err
}

func TestSettingsThatCannotWorkAreRefusedWithoutTheirValues(t *testing.T) {
	for text, want := range map[string]string{
		"sasl.password=hunter2":                                                 "needs a protocol",
		"security.protocol=tls":                                                 "use PLAINTEXT, SSL",
		"security.protocol=sasl_ssl|sasl.mechanism=GSSAPI":                      "use PLAIN, SCRAM",
		"security.protocol=SASL_SSL|sasl.mechanism=PLAIN|sasl.password=hunter2": "needs the settings kafka.sasl.username",
		"security.protocol=SASL_SSL|sasl.mechanism=OAUTHBEARER":                 "token.endpoint.url",
		"security.protocol=SSL|ssl.ca.pem=hunter2":                              "has no certificate",
		"security.protocol=SSL|ssl.key.pem=hunter2":                             "no client certificate",
		"security.protocol=SSL|ssl.key.location=hunter2":                        "cannot read the file",
	} {
		_, err := parse(text).clientOptions(t.Context())
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func TestJavasLoginModuleGivesTheCredentials(t *testing.T) {
	first, err := firstMessage(t, parse(`sasl.mechanism=plain|sasl.jaas.config=a.PlainLoginModule required username='me' password="a \"b\";c=d";`), "")
	require.NoError(t, err)
	assert.Equal(t, "\x00me\x00a \"b\";c=d", first)
}

func TestATokenComesFromAnEndpointOrAFile(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if _, secret, _ := r.BasicAuth(); secret != "right" || r.FormValue("scope") != "read" {
			w.WriteHeader(http.StatusUnauthorized)
			_, _ = w.Write([]byte(`{"error":"invalid_client","error_description":"hunter2 is wrong"}`))
			return
		}
		_, _ = w.Write([]byte(`{"access_token":"granted"}`))
	}))
	defer server.Close()
	const oauth = "sasl.mechanism=OAUTHBEARER|sasl.oauthbearer.token.endpoint.url="
	grant := oauth + server.URL + "|sasl.oauthbearer.extensions=pool=7|sasl.oauthbearer.scope=read|sasl.oauthbearer.client.id=me|sasl.oauthbearer.client.secret="
	first, err := firstMessage(t, parse(grant+"right"), "")
	require.NoError(t, err)
	assert.Equal(t, "n,,\x01auth=Bearer granted\x01pool=7\x01\x01", first)
	_, err = firstMessage(t, parse(grant+"hunter2"), "")
	require.ErrorContains(t, err, "invalid_client")
	assert.NotContains(t, err.Error(), "hunter2")
	assert.False(t, passing(err))

	file := filepath.Join(t.TempDir(), "token")
	require.NoError(t, os.WriteFile(file, []byte("stored\n"), 0o600))
	first, err = firstMessage(t, parse(oauth+"file://"+file), "")
	require.NoError(t, err)
	assert.Contains(t, first, "auth=Bearer stored\x01")
}

func TestIAMSignsWithTheUsualCredentials(t *testing.T) {
	for name, value := range map[string]string{
		"AWS_ACCESS_KEY_ID": "dummy", "AWS_SECRET_ACCESS_KEY": "dummy-secret", "AWS_SESSION_TOKEN": "session", "AWS_PROFILE": "",
		"AWS_CONFIG_FILE": os.DevNull, "AWS_SHARED_CREDENTIALS_FILE": os.DevNull, "AWS_EC2_METADATA_DISABLED": "true", "AWS_REGION": "eu-north-1",
	} {
		t.Setenv(name, value)
	}
	first, err := firstMessage(t, parse("sasl.mechanism=AWS_MSK_IAM"), "127.0.0.1:9098")
	require.NoError(t, err)
	var request map[string]string
	require.NoError(t, json.Unmarshal([]byte(first), &request))
	assert.Regexp(t, `^dummy/\d{8}/eu-north-1/kafka-cluster/aws4_request$`, request["x-amz-credential"])
	assert.Equal(t, "session", request["x-amz-security-token"])
	assert.Len(t, request["x-amz-signature"], 64)
}
