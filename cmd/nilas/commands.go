package main

import "github.com/spf13/cobra"

// commands lists every command under its heading in the help.
var commands = []struct {
	heading string
	build   []func(*app) *cobra.Command
}{
	{"Start here:", []func(*app) *cobra.Command{newDemo}},
	{"Write:", []func(*app) *cobra.Command{
		newCreate, newIngest, newUpsert, newReplicate, newUpdate, newBackfill, newAddFiles, newDelete, newErase,
	}},
	{"Read:", []func(*app) *cobra.Command{
		newScan, newExport, newSplits, newChanges,
	}},
	{"Maintain:", []func(*app) *cobra.Command{
		newInspect, newMaintain,
		newCompact, newTask,
		newRewriteManifests,
		newExpire, newOrphans, newVerify,
	}},
	{"Manage tables:", []func(*app) *cobra.Command{
		newTables,
		newAlter, newRollback, newTag, newBranch, newPublish,
		newRename, newRegister, newRelocate, newDrop,
	}},
	{"This program:", []func(*app) *cobra.Command{newVersion, newCompletion}},
}
