package catalog

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/glue"
	"github.com/aws/aws-sdk-go-v2/service/glue/types"
	"github.com/aws/smithy-go"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/store"
)

const (
	glueWhere   = "AWS Glue"
	gluePointer = "metadata_location"
	glueFieldID = "iceberg.field.id"
)

// gluePointers keeps pointers in the parameters of Glue tables, and swaps them under Glue's version check.
type gluePointers struct {
	client      *glue.Client
	catalogID   *string
	skipArchive bool
}

func openGlue(ctx context.Context, settings iceberg.Properties) (*gluePointers, error) {
	cfg, err := awsConfig(ctx, settings, "glue.")
	if err != nil {
		return nil, err
	}
	if cfg.Region == "" {
		return nil, errs.Invalid("set glue.region, or AWS_REGION")
	}
	g := &gluePointers{skipArchive: !strings.EqualFold(settings["glue.skip-archive"], "false")}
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

// classifyGlue marks the answers that say that a change was not applied.
func classifyGlue(err error) error {
	switch glueCode(err) {
	case "ConcurrentModificationException", "ThrottlingException":
		return &refusal{cause: err, passing: true}
	case glueMissing, "InvalidInputException", "ValidationException", "ResourceNumberLimitExceededException":
		return &refusal{cause: err}
	case "AccessDeniedException", "UnrecognizedClientException", "ExpiredTokenException", "InvalidSignatureException":
		return &refusal{cause: err, certain: true}
	}
	return err
}

func isIceberg(t *types.Table) bool {
	return strings.EqualFold(t.Parameters["table_type"], "iceberg") && t.Parameters[gluePointer] != ""
}

func (g *gluePointers) fetch(ctx context.Context, id identifier) (*types.Table, error) {
	out, err := g.client.GetTable(ctx, &glue.GetTableInput{CatalogId: g.catalogID, DatabaseName: &id.namespace, Name: &id.table})
	switch {
	case glueCode(err) == glueMissing || err == nil && out.Table == nil:
		return nil, id.missing(glueWhere)
	case err != nil:
		return nil, fmt.Errorf("cannot load table %s: %w", id, err)
	case !isIceberg(out.Table):
		return nil, errs.Invalid("%s is in %s, but is not an Iceberg table", id, glueWhere)
	}
	return out.Table, nil
}

func (g *gluePointers) get(ctx context.Context, id identifier) (string, error) {
	t, err := g.fetch(ctx, id)
	if err != nil {
		return "", err
	}
	return t.Parameters[gluePointer], nil
}

// database returns nil for one that does not exist.
func (g *gluePointers) database(ctx context.Context, name string) (*types.Database, error) {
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

func (g *gluePointers) locate(ctx context.Context, id identifier, warehouse string) (string, error) {
	db, err := g.database(ctx, id.namespace)
	switch {
	case db != nil && aws.ToString(db.LocationUri) != "":
		return store.Join(*db.LocationUri, directoryName(id.table)), nil
	case err != nil || warehouse == "":
		return "", err
	}
	return store.Join(warehouse, directoryName(id.namespace)+".db", directoryName(id.table)), nil
}

func (g *gluePointers) ensureNamespace(ctx context.Context, name string) error {
	if db, err := g.database(ctx, name); db != nil || err != nil {
		return err
	}
	_, err := g.client.CreateDatabase(ctx, &glue.CreateDatabaseInput{CatalogId: g.catalogID, DatabaseInput: &types.DatabaseInput{Name: &name}})
	if glueCode(err) == glueExists {
		return nil
	}
	return err
}

func (g *gluePointers) insert(ctx context.Context, t *Table) error {
	_, err := g.client.CreateTable(ctx, &glue.CreateTableInput{CatalogId: g.catalogID, DatabaseName: &t.id.namespace, TableInput: glueInput(t, &types.Table{})}, once)
	if glueCode(err) == glueExists {
		return &refusal{cause: Taken(t.Name), certain: true}
	}
	return classifyGlue(err)
}

func (g *gluePointers) swap(ctx context.Context, base, next *Table) error {
	current, err := g.fetch(ctx, base.id)
	switch {
	case err != nil:
		return &refusal{cause: err, certain: true}
	case current.Parameters[gluePointer] != base.MetadataFile:
		return errRaced
	case aws.ToString(current.VersionId) == "":
		return &refusal{cause: errors.New("the catalog gives no version id, without which commits could overwrite one another"), certain: true}
	}
	_, err = g.client.UpdateTable(ctx, &glue.UpdateTableInput{
		CatalogId: g.catalogID, DatabaseName: &base.id.namespace, TableInput: glueInput(next, current), VersionId: current.VersionId, SkipArchive: &g.skipArchive,
	}, once)
	return classifyGlue(err)
}

// glueInput describes t. An update replaces the whole Glue table, so what others have put on it is carried over.
func glueInput(t *Table, was *types.Table) *types.TableInput {
	parameters := map[string]string{}
	maps.Copy(parameters, was.Parameters)
	if previous := parameters[gluePointer]; previous != "" {
		parameters["previous_metadata_location"] = previous
	}
	parameters["table_type"], parameters[gluePointer] = "ICEBERG", t.MetadataFile
	var storage types.StorageDescriptor
	if was.StorageDescriptor != nil {
		storage = *was.StorageDescriptor
	}
	storage.Location, storage.Columns = new(t.Metadata.Location()), glueColumns(t.Schema(), storage.Columns)
	return &types.TableInput{
		Name: &t.id.table, TableType: new("EXTERNAL_TABLE"), Parameters: parameters, StorageDescriptor: &storage,
		Description: was.Description, Owner: was.Owner, Retention: was.Retention,
	}
}

// glueColumns are for Glue's console and permissions. Engines read the schema from the metadata.
func glueColumns(sc *iceberg.Schema, was []types.Column) []types.Column {
	var columns []types.Column
	for _, f := range sc.Fields() {
		id := strconv.Itoa(f.ID)
		column := types.Column{Name: &f.Name, Type: new(hiveType(f.Type)), Parameters: map[string]string{}}
		if i := slices.IndexFunc(was, func(c types.Column) bool { return c.Parameters[glueFieldID] == id }); i >= 0 {
			column.Comment = was[i].Comment
			maps.Copy(column.Parameters, was[i].Parameters)
		}
		if f.Doc != "" {
			const longestComment = 255
			column.Comment = new(fmt.Sprintf("%.*s", longestComment, strings.Join(strings.Fields(f.Doc), " ")))
		}
		maps.Copy(column.Parameters, map[string]string{glueFieldID: id, "iceberg.field.optional": strconv.FormatBool(!f.Required), "iceberg.field.current": "true"})
		columns = append(columns, column)
	}
	return columns
}

func hiveType(t iceberg.Type) string {
	switch t := t.(type) {
	case *iceberg.StructType:
		var fields []string
		for _, f := range t.FieldList {
			fields = append(fields, f.Name+":"+hiveType(f.Type))
		}
		return "struct<" + strings.Join(fields, ",") + ">"
	case *iceberg.ListType:
		return "array<" + hiveType(t.Element) + ">"
	case *iceberg.MapType:
		return "map<" + hiveType(t.KeyType) + "," + hiveType(t.ValueType) + ">"
	}
	switch schema.KindOf(t) {
	case schema.Boolean, schema.Int, schema.Float, schema.Double, schema.Date, schema.Decimal:
		return strings.ReplaceAll(t.String(), " ", "")
	case schema.Long:
		return "bigint"
	case schema.Timestamp, schema.TimestampNs:
		return "timestamp"
	case schema.Fixed, schema.Binary:
		return "binary"
	default:
		return "string"
	}
}

func (g *gluePointers) list(ctx context.Context, namespace string) ([]string, error) {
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

func (g *gluePointers) drop(ctx context.Context, id identifier) error {
	if _, err := g.fetch(ctx, id); err != nil {
		return err
	}
	_, err := g.client.DeleteTable(ctx, &glue.DeleteTableInput{CatalogId: g.catalogID, DatabaseName: &id.namespace, Name: &id.table}, once)
	return err
}

func (g *gluePointers) close() error { return nil }
