// Package glue is the catalog that keeps its tables' pointers in AWS Glue. Every update of a table names the version of
// the entry that it replaces and is sent only once, so no commit can overwrite another.
package glue

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/glue"
	"github.com/aws/aws-sdk-go-v2/service/glue/types"
	"github.com/aws/smithy-go"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/meta/catalog/driver"
)

const (
	glueWhere   = "AWS Glue"
	glueType    = "table_type"
	gluePointer = "metadata_location"
	glueFieldID = "iceberg.field.id"
)

// Catalog keeps pointers in the parameters of Glue tables, and swaps them under Glue's version check.
type Catalog struct {
	client      *glue.Client
	catalogID   *string
	skipArchive bool
}

// Open reads the settings and the AWS configuration. It sends no request.
func Open(ctx context.Context, settings iceberg.Properties) (*Catalog, error) {
	cfg, err := driver.AWSConfig(ctx, settings, "glue.")
	if err != nil {
		return nil, err
	}
	if cfg.Region == "" {
		return nil, errs.Invalid("set glue.region, or AWS_REGION")
	}
	g := &Catalog{skipArchive: !strings.EqualFold(settings["glue.skip-archive"], "false")}
	if id := settings["glue.id"]; id != "" {
		g.catalogID = &id
	}
	g.client = glue.NewFromConfig(cfg, func(o *glue.Options) {
		if endpoint := settings["glue.endpoint"]; endpoint != "" {
			o.BaseEndpoint = &endpoint
		}
		o.RetryMaxAttempts = settings.GetInt("glue.max-retries", o.RetryMaxAttempts)
	})
	return g, nil
}

// once keeps the SDK from repeating a change, whose second try could be refused because of the first.
func once(o *glue.Options) { o.Retryer, o.RetryMaxAttempts = aws.NopRetryer{}, 0 }

func glueCode(err error) string {
	if e, ok := errors.AsType[smithy.APIError](err); ok {
		return e.ErrorCode()
	}
	return ""
}

const (
	glueMissing = "EntityNotFoundException"
	glueExists  = "AlreadyExistsException"
)

// classify marks the answers that say that a change was not applied.
func classify(err error) error {
	switch glueCode(err) {
	case "ConcurrentModificationException", "ThrottlingException":
		return &driver.Refusal{Cause: err, Passing: true}
	case glueMissing, "InvalidInputException", "ValidationException", "ResourceNumberLimitExceededException":
		return &driver.Refusal{Cause: err}
	case "AccessDeniedException", "UnrecognizedClientException", "ExpiredTokenException", "InvalidSignatureException":
		return &driver.Refusal{Cause: err, Certain: true}
	}
	return err
}

func isIceberg(t *types.Table) bool {
	return strings.EqualFold(t.Parameters[glueType], "iceberg") && t.Parameters[gluePointer] != ""
}

// entryOf returns what Glue has under a name, whether or not that is an Iceberg table.
func (g *Catalog) entryOf(ctx context.Context, id driver.Name) (*types.Table, error) {
	out, err := g.client.GetTable(ctx, &glue.GetTableInput{CatalogId: g.catalogID, DatabaseName: &id.Namespace, Name: &id.Table})
	switch {
	case glueCode(err) == glueMissing || err == nil && out.Table == nil:
		return nil, id.Missing(glueWhere)
	case err != nil:
		return nil, fmt.Errorf("cannot load table %s: %w", id, err)
	}
	return out.Table, nil
}

// fetch returns the entry of an Iceberg table. If a rename has closed the entry, fetch returns it together with a
// *driver.Renaming.
func (g *Catalog) fetch(ctx context.Context, id driver.Name) (*types.Table, error) {
	t, err := g.entryOf(ctx, id)
	if err != nil || isIceberg(t) {
		return t, err
	}
	return t, cmp.Or(renaming(id, t), errs.Invalid("%s is in %s, but is not an Iceberg table", id, glueWhere))
}

func (g *Catalog) Get(ctx context.Context, id driver.Name) (string, error) {
	t, err := g.fetch(ctx, id)
	if err != nil {
		return "", err
	}
	return t.Parameters[gluePointer], nil
}

// database returns the Glue database of a name, or nil if it does not exist.
func (g *Catalog) database(ctx context.Context, name string) (*types.Database, error) {
	if strings.Contains(name, ".") {
		return nil, errs.Invalid("%s has no nested namespaces such as %s: write database.table", glueWhere, name)
	}
	out, err := g.client.GetDatabase(ctx, &glue.GetDatabaseInput{CatalogId: g.catalogID, Name: &name})
	if glueCode(err) == glueMissing {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return out.Database, nil
}

func (g *Catalog) Locate(ctx context.Context, id driver.Name, warehouse string) (string, error) {
	db, err := g.database(ctx, id.Namespace)
	if db == nil {
		return driver.GlueLocation(id, "", warehouse), err
	}
	return driver.GlueLocation(id, aws.ToString(db.LocationUri), warehouse), nil
}

func (g *Catalog) EnsureNamespace(ctx context.Context, name string) error {
	if db, err := g.database(ctx, name); db != nil || err != nil {
		return err
	}
	_, err := g.client.CreateDatabase(ctx, &glue.CreateDatabaseInput{CatalogId: g.catalogID, DatabaseInput: &types.DatabaseInput{Name: &name}})
	if glueCode(err) == glueExists {
		return nil
	}
	return err
}

func (g *Catalog) Insert(ctx context.Context, t *driver.Version) error {
	_, err := g.client.CreateTable(ctx, &glue.CreateTableInput{CatalogId: g.catalogID, DatabaseName: &t.ID.Namespace, TableInput: glueInput(t, &types.Table{})}, once)
	if glueCode(err) == glueExists {
		return &driver.Refusal{Cause: driver.Taken(t.ID.String()), Certain: true}
	}
	return classify(err)
}

func (g *Catalog) Swap(ctx context.Context, base string, next *driver.Version) error {
	current, err := g.fetch(ctx, next.ID)
	switch {
	case err != nil:
		return &driver.Refusal{Cause: err, Certain: true}
	case current.Parameters[gluePointer] != base:
		return driver.ErrRaced
	}
	return g.update(ctx, next.ID, current, glueInput(next, current))
}

// update replaces a table's entry, if that is still the current one.
func (g *Catalog) update(ctx context.Context, id driver.Name, current *types.Table, next *types.TableInput) error {
	if aws.ToString(current.VersionId) == "" {
		return &driver.Refusal{Cause: errors.New("the catalog gives no version id, without which commits could overwrite one another"), Certain: true}
	}
	_, err := g.client.UpdateTable(ctx, &glue.UpdateTableInput{
		CatalogId: g.catalogID, DatabaseName: &id.Namespace, TableInput: next, VersionId: current.VersionId, SkipArchive: &g.skipArchive,
	}, once)
	return classify(err)
}

// glueInput describes t. An update replaces the whole Glue table, so what others have put on it is carried over.
func glueInput(t *driver.Version, was *types.Table) *types.TableInput {
	parameters := map[string]string{}
	maps.Copy(parameters, was.Parameters)
	if previous := parameters[gluePointer]; previous != "" {
		parameters["previous_metadata_location"] = previous
	}
	parameters[glueType], parameters[gluePointer] = "ICEBERG", t.MetadataFile
	var storage types.StorageDescriptor
	if was.StorageDescriptor != nil {
		storage = *was.StorageDescriptor
	}
	storage.Location, storage.Columns = new(t.Metadata.Location()), glueColumns(t.Metadata.CurrentSchema(), storage.Columns)
	return &types.TableInput{
		Name: &t.ID.Table, TableType: new("EXTERNAL_TABLE"), Parameters: parameters, StorageDescriptor: &storage,
		Description: was.Description, Owner: was.Owner, Retention: was.Retention,
	}
}

func (g *Catalog) List(ctx context.Context, namespace string) ([]string, error) {
	databases := []string{namespace}
	if namespace == "" {
		databases = nil
		for pages := glue.NewGetDatabasesPaginator(g.client, &glue.GetDatabasesInput{CatalogId: g.catalogID}); pages.HasMorePages(); {
			page, err := pages.NextPage(ctx)
			if err != nil {
				return nil, err
			}
			for _, db := range page.DatabaseList {
				databases = append(databases, aws.ToString(db.Name))
			}
		}
	}
	var names []string
	for _, db := range databases {
		for pages := glue.NewGetTablesPaginator(g.client, &glue.GetTablesInput{CatalogId: g.catalogID, DatabaseName: &db}); pages.HasMorePages(); {
			page, err := pages.NextPage(ctx)
			if glueCode(err) == glueMissing {
				break
			} else if err != nil {
				return nil, err
			}
			for i := range page.TableList {
				if t := &page.TableList[i]; isIceberg(t) {
					names = append(names, db+"."+aws.ToString(t.Name))
				}
			}
		}
	}
	return names, nil
}

func (g *Catalog) Drop(ctx context.Context, id driver.Name) error {
	if _, err := g.fetch(ctx, id); err != nil {
		return err
	}
	_, err := g.client.DeleteTable(ctx, &glue.DeleteTableInput{CatalogId: g.catalogID, DatabaseName: &id.Namespace, Name: &id.Table}, once)
	return err
}

func (g *Catalog) Close() error { return nil }

// Identity is empty, since Glue does not say which catalog answers.
func (g *Catalog) Identity() string { return "" }
