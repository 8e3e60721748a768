package catalog

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nilas-io/nilas/internal/errs"
)

func settingsIn(t *testing.T, variable, text string) string {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, settingsFile), []byte(text), 0o600))
	t.Setenv(variable, dir)
	return dir
}

func TestSettingsComeFromTheFileThenTheEnvironmentThenTheCaller(t *testing.T) {
	settingsIn(t, "HOME", "catalog: {my_lake: {shadowed: yes}}")
	settingsIn(t, "PYICEBERG_HOME", `
catalog:
  My_Lake:
    URI: http://file
    glue.id: 012345678901
    rest.sigv4-enabled: true
    s3.region: file
    s3.endpoint: file
    ssl:
      cabundle: /ca.pem
  other:
    token: theirs
`)
	t.Setenv("PYICEBERG_CATALOG__MY_LAKE__S3__ACCESS_KEY_ID", "key")
	t.Setenv("PYICEBERG_CATALOG__MY_LAKE__S3__REGION", "environment")
	t.Setenv("PYICEBERG_CATALOG__MY_LAKE__S3__ENDPOINT", "environment")
	settings, err := Config{Name: "my_lake", Settings: map[string]string{"s3.endpoint": "caller"}}.resolve()
	require.NoError(t, err)
	assert.Equal(t, iceberg.Properties{
		"uri": "http://file", "glue.id": "012345678901", "rest.sigv4-enabled": "true", "ssl.cabundle": "/ca.pem",
		"s3.access-key-id": "key", "s3.region": "environment", "s3.endpoint": "caller",
	}, settings)

	_, err = Open(t.Context(), Config{Name: "prod"})
	require.ErrorContains(t, err, "other")
	require.ErrorContains(t, err, "PYICEBERG_CATALOG__PROD__URI")
}

func TestNamedSQLiteCatalogIsKeyedByItsName(t *testing.T) {
	dir := t.TempDir()
	create(t, open(t, Config{Warehouse: dir}), "t")
	t.Setenv("PYICEBERG_CATALOG__DEFAULT__URI", "sqlite+pysqlite:///"+dir+"/catalog.db")
	c := open(t, Config{Name: "default"})
	_, err := c.Load(t.Context(), "t")
	require.NoError(t, err)
	_, err = c.Create(t.Context(), "u", definition())
	require.ErrorContains(t, err, "give the catalog a warehouse")
}

func TestBadConfigurationIsRefusedWithoutShowingSecrets(t *testing.T) {
	for _, c := range []struct {
		cfg  Config
		kind error
	}{
		{Config{Name: "a", Warehouse: "b"}, errs.ErrInvalidInput},
		{Config{Warehouse: "s3://bucket/prefix"}, errs.ErrInvalidInput},
		{named("postgresql+psycopg2://me:hunter2@127.0.0.1:port/db"), errs.ErrInvalidInput},
		{named("http://me:hunter2@127.0.0.1:port"), errs.ErrInvalidInput},
		{named("mysql://me:hunter2@127.0.0.1/db", "type=sql"), errors.ErrUnsupported},
		{named("thrift://127.0.0.1:9083"), errors.ErrUnsupported},
		{named("sqlite:///:memory:"), errs.ErrInvalidInput},
		{named("hunter2"), errs.ErrInvalidInput},
		{named("", "type=glue"), errs.ErrInvalidInput},
		{named("", "type=glue", "glue.secret-access-key=hunter2"), errs.ErrInvalidInput},
	} {
		_, err := Open(t.Context(), c.cfg)
		require.ErrorIs(t, err, c.kind)
		assert.NotContains(t, err.Error(), "hunter2")
	}
	dir := settingsIn(t, "PYICEBERG_HOME", "catalog:\n  a:\n    token: hunter2: x\n")
	_, err := Open(t.Context(), Config{Name: "a"})
	require.ErrorContains(t, err, filepath.Join(dir, settingsFile)+": yaml: line 3")
	assert.NotContains(t, err.Error(), "hunter2")
}
