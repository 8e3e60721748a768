package secret

import (
	"fmt"
	"io/fs"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTextHidesSecrets(t *testing.T) {
	for text, want := range map[string]string{
		"cannot read s3://KEY:a/b+c@lake/f: no":         "cannot read s3://(hidden)@lake/f: no",
		`"postgresql://me:p@ss@db:5432/x"`:              `"postgresql://(hidden)@db:5432/x"`,
		"redis://:1234@cache":                           "redis://(hidden)@cache",
		"https://ghp_abc@host/p":                        "https://(hidden)@host/p",
		"https://h/f?a=1&X-Amz-Signature=ff&sig=x y":    "https://h/f?a=1&X-Amz-Signature=(hidden)&sig=(hidden) y",
		"jdbc:x://h;user=me;Password=p;db=1":            "jdbc:x://h;user=me;Password=(hidden);db=1",
		`password='a \' b' host=h`:                      "password=(hidden) host=h",
		`host=h password = "a b" port=1`:                "host=h password = (hidden) port=1",
		`bad "x.token=\"a b\" c"`:                       `bad "x.token=(hidden) c"`,
		"sslpassword=it's host=h":                       "sslpassword=(hidden) host=h",
		"password='unclosed":                            "password=(hidden)",
		"Server=h;Pwd={a;b}}c};Db=1":                    "Server=h;Pwd=(hidden);Db=1",
		"postgres://u:1234/ab@h":                        "postgres://(hidden)@h",
		"postgres://me@corp:pw@h":                       "postgres://(hidden)@h",
		"http://h:9000/x,postgres://u:pw@h":             "http://(hidden)@h",
		"http://u:1234/ab@h":                            "http://(hidden)@h",
		"https://u:1?a@h/p":                             "https://(hidden)@h/p",
		"http://h:9000/x,https://u:pw@h":                "http://(hidden)@h",
		"host=db password=p":                            "host=db password=(hidden)",
		`unknown argument "s3.secret-access-key=a/b=="`: `unknown argument "s3.secret-access-key=(hidden)"`,
	} {
		assert.Equal(t, want, Text(text))
		assert.Equal(t, want, Text(want), "a second pass changes nothing")
	}
}

func TestTextLeavesOrdinaryTextAlone(t *testing.T) {
	for _, text := range []string{
		"http://host:9000/a.csv", "http://host/a@b.csv", "http://[::1]:9000/a@b", "abfss://container@account/p", "s3://lake/at=12:30/a@b",
		"/t/data/token=abc/f.parquet", "--where token=5", "set s3.anonymous=true",
	} {
		assert.Equal(t, text, Text(text))
	}
}

func TestPropertiesAreHiddenByNameAndByValue(t *testing.T) {
	given := map[string]string{"my.token": "a b", "db.pwd": "x", "source": "mysql://me:pw@db/x", "comment": "hello"}
	assert.Equal(t, map[string]string{"my.token": Hidden, "db.pwd": Hidden, "source": "mysql://(hidden)@db/x", "comment": "hello"},
		Properties(given))
	assert.Equal(t, "a b", given["my.token"])
}

func TestWithoutHidesTheLongerOfTwoSecretsWhole(t *testing.T) {
	assert.Equal(t, "bad (hidden) and (hidden)", Without("bad id:key and id", []string{"id", "", "id:key"}))
}

func TestErrorKeepsItsCause(t *testing.T) {
	err := Error(fmt.Errorf("s3://a:b@c: %w", fs.ErrClosed))
	assert.ErrorIs(t, err, fs.ErrClosed)
	assert.EqualError(t, err, "s3://(hidden)@c: file already closed")
	assert.NoError(t, Error(nil))
}
