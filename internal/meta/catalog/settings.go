package catalog

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"
	"go.yaml.in/yaml/v3"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/store"
)

const (
	settingsFile   = ".pyiceberg.yaml"
	variablePrefix = "pyiceberg_catalog__"
)

var yamlLine = regexp.MustCompile(`^yaml: line \d+`)

// namedSettings returns a catalog's settings: the file's, overridden by the environment's, then by the caller's.
func namedSettings(name string, overrides map[string]string) (iceberg.Properties, error) {
	catalogs, err := readSettingsFile()
	if err != nil {
		return nil, err
	}
	for _, variable := range os.Environ() {
		key, value, _ := strings.Cut(variable, "=")
		key, ours := strings.CutPrefix(strings.ToLower(key), variablePrefix)
		catalog, setting, complete := strings.Cut(key, "__")
		if ours && complete && value != "" {
			spell := strings.NewReplacer("__", ".", "_", "-").Replace
			catalogs.set(spell(catalog), spell(setting), value)
		}
	}
	settings := iceberg.Properties{}
	// A variable's name cannot tell my_lake from my-lake, so its settings count for both.
	maps.Copy(settings, catalogs[strings.ToLower(name)])
	maps.Copy(settings, catalogs[strings.ReplaceAll(strings.ToLower(name), "_", "-")])
	configured := len(settings) > 0
	settings = iceberg.Properties(store.Layer(settings, overrides))
	if !configured && settings["uri"] == "" && settings["type"] == "" {
		known := ""
		if len(catalogs) > 0 {
			known = " (known: " + strings.Join(slices.Sorted(maps.Keys(catalogs)), ", ") + ")"
		}
		return nil, errs.Invalid("catalog %q is not configured%s: add it to %s in $PYICEBERG_HOME, your home directory or this one, or set PYICEBERG_CATALOG__%s__URI",
			name, known, settingsFile, strings.ToUpper(strings.ReplaceAll(name, "-", "_")))
	}
	return settings, nil
}

// catalogSettings holds each catalog's settings by its name.
type catalogSettings map[string]iceberg.Properties

func (c catalogSettings) set(catalog, key, value string) {
	if c[catalog] == nil {
		c[catalog] = iceberg.Properties{}
	}
	c[catalog][key] = value
}

// readSettingsFile returns the catalogs of the configuration file.
func readSettingsFile() (catalogSettings, error) {
	catalogs := catalogSettings{}
	err := readSection("catalog", func(keys []string, value string) {
		if len(keys) > 1 {
			catalogs.set(keys[0], strings.Join(keys[1:], "."), value)
		}
	})
	return catalogs, err
}

// readSection visits the values below one top-level key of the first file found where PyIceberg looks.
func readSection(section string, visit func(keys []string, value string)) error {
	home, _ := os.UserHomeDir() // Without a home there is one place fewer to look.
	for _, dir := range []string{os.Getenv("PYICEBERG_HOME"), home, "."} {
		if dir == "" {
			continue
		}
		file := filepath.Join(dir, settingsFile)
		text, err := os.ReadFile(file)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return err
		}
		var document yaml.Node
		if err := yaml.Unmarshal(text, &document); err != nil {
			// The parser's message may quote a secret, so only its line number is shown.
			return errs.Invalid("%s: %s: this is not valid YAML; check the indentation, and quote values that have special characters",
				file, cmp.Or(yamlLine.FindString(err.Error()), "yaml"))
		}
		if len(document.Content) == 0 {
			continue
		}
		walkSettings(document.Content[0], nil, func(keys []string, value *yaml.Node) {
			switch {
			case len(keys) == 0 || keys[0] != section:
			case value.Kind == yaml.AliasNode:
				err = errs.Invalid("%s: line %d has a YAML alias, which PyIceberg does not take either: write the settings out", file, value.Line)
			default:
				visit(keys[1:], value.Value)
			}
		})
		return err
	}
	return nil
}

// walkSettings visits every scalar and alias. A node has the text as it was written, so an account id keeps its
// leading zeros.
func walkSettings(node *yaml.Node, keys []string, visit func(keys []string, value *yaml.Node)) {
	if node.Kind == yaml.ScalarNode || node.Kind == yaml.AliasNode {
		visit(keys, node)
	}
	for i := 0; node.Kind == yaml.MappingNode && i+1 < len(node.Content); i += 2 {
		walkSettings(node.Content[i+1], append(keys, strings.ToLower(node.Content[i].Value)), visit)
	}
}
