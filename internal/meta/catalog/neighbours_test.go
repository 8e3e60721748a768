package catalog

import (
	"io/fs"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nilas-io/nilas/internal/meta/catalog/resttest"
	"github.com/nilas-io/nilas/internal/outage"
	"github.com/nilas-io/nilas/internal/store"
	"github.com/nilas-io/nilas/internal/store/storetest"
)

func TestTablesOfOneNameInSeveralCatalogsAreToldApart(t *testing.T) {
	ctx, uri := t.Context(), "sqlite:///"+t.TempDir()+"/catalog.db"
	catalog := func(name string) *Catalog {
		cfg := named(uri, "warehouse="+t.TempDir())
		cfg.Name = name
		return open(t, cfg)
	}
	first := create(t, catalog("a"), "ns.t")
	_, err := catalog("b").Register(ctx, "ns.t", first.MetadataFile)
	require.NoError(t, err)
	unrelated := create(t, catalog("c"), "ns.t")

	_, err = first.Guard(ctx, nil)
	require.ErrorContains(t, err, "also registered as ns.t (catalog b)")
	hosts, err := first.Hosts(ctx, store.Join(unrelated.Metadata.Location(), "data/f"))
	require.NoError(t, err)
	require.Len(t, hosts, 1)
	assert.Equal(t, unrelated.MetadataFile, hosts[0].MetadataFile)
}

func TestFilesOfATableWithAnEqualsSignAreClaimed(t *testing.T) {
	host := create(t, open(t, Config{Warehouse: t.TempDir()}), "ns.a=b")
	guest := create(t, open(t, Config{Warehouse: t.TempDir()}), "ns.t")
	err := guest.CheckUnclaimed(t.Context(), "copy it", store.Join(host.Metadata.Location(), "data/k=v/f"))
	require.ErrorContains(t, err, "location of another table")
	assert.Equal(t, []string{"s3://one", "s3://one/t"}, possibleLocations([]string{"s3://one/t/a=1/b=2/f"}), "partitions cost no requests")
}

func TestAFailedListingDoesNotShowThatFilesAreUnclaimed(t *testing.T) {
	host := create(t, open(t, Config{Warehouse: t.TempDir()}), "ns.host")
	guest := create(t, open(t, Config{Warehouse: t.TempDir()}), "ns.t")
	faulty, file := storetest.Faulting(guest.Store, storetest.Fault{Op: storetest.OpList}), store.Join(host.Metadata.Location(), "data/f")
	guest.Store = faulty
	require.ErrorIs(t, guest.CheckUnclaimed(t.Context(), "copy it", file), storetest.ErrInjected)
	faulty.Set(storetest.Fault{Op: storetest.OpList, Err: fs.ErrPermission})
	require.NoError(t, guest.CheckUnclaimed(t.Context(), "copy it", file))
}

func TestOnlyAnOutageStopsTheSearchBeyondARESTCatalogsAccess(t *testing.T) {
	guest := create(t, open(t, named(resttest.Start(t).URL)), "t")
	faulty := storetest.Faulting(guest.Store, storetest.Fault{Op: storetest.OpList})
	guest.Store = faulty
	require.NoError(t, guest.CheckUnclaimed(t.Context(), "copy it", "s3://one/f"))
	faulty.Set(storetest.Fault{Op: storetest.OpList, Err: &outage.Error{Cause: storetest.ErrInjected}})
	require.ErrorContains(t, guest.CheckUnclaimed(t.Context(), "copy it", "s3://one/f"), "cannot tell")
}
