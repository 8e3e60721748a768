package azure

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/secret"
	"github.com/nilas-io/nilas/internal/store"
	"github.com/nilas-io/nilas/internal/store/object"
)

const (
	nameKey, keyKey, sasKey = "adls.account-name", "adls.account-key", "adls.sas-token"
	connectionKey           = "adls.connection-string"
	javaPrefix              = "adls.auth.shared-key.account."
	publicSuffix            = "core.windows.net"
)

// credentialKeys are the settings that choose credentials. A key that ends in a dot is a prefix.
var credentialKeys = []string{
	keyKey, javaPrefix + "key", sasKey, sasKey + ".", connectionKey, connectionKey + ".", "adls.token", "adls.client-secret", "adls.anon",
}

// Keys describes the settings of Azure.
var Keys = object.Keys{
	Prefixes: []string{string(store.Azure)},
	Heeded: append(strings.Fields(`adls.account-name adls.auth.shared-key.account.name adls.tenant-id adls.client-id
		adls.endpoint adls.account-host adls.blob-storage-authority adls.blob-storage-scheme adls.dfs-storage-authority
		adls.dfs-storage-scheme adls.sas-token-expires-at-ms adls.sas-token-expires-at-ms.`), credentialKeys...),
	Protective: "adls.endpoint, or the container's own encryption and access rules",
}

// suffixes are Microsoft's domains for storage. Anyone who can write to a table can name a location, so credentials go
// to no other host that a location names.
var suffixes = []string{publicSuffix, "core.usgovcloudapi.net", "core.chinacloudapi.cn", "storage.azure.net", "fabric.microsoft.com"}

func isMicrosofts(host string) bool {
	return slices.ContainsFunc(suffixes, func(suffix string) bool { return strings.HasSuffix(host, "."+suffix) })
}

// accountAt returns the one account that an endpoint of Microsoft's serves, or "" for any other endpoint.
func accountAt(endpoint string) string {
	if !strings.Contains(endpoint, "://") {
		endpoint = "https://" + endpoint
	}
	u, err := url.Parse(strings.ToLower(endpoint))
	if err != nil || !isMicrosofts(u.Hostname()) {
		return ""
	}
	label, _, _ := strings.Cut(u.Hostname(), ".")
	// An account's name has no hyphen. The label may be NAME-secondary for a replica, or REGION-onelake.
	label = strings.TrimSuffix(label, "-secondary")
	return label[strings.LastIndexByte(label, '-')+1:]
}

// account is how one storage account is reached.
type account struct {
	object.Settings
	// host is the account's name as a location gives it, such as NAME.dfs.core.windows.net. It may be empty.
	host, name string
	// custom is the endpoint if the settings choose one.
	custom *url.URL
}

// newAccount gathers the settings for a host into adls.endpoint, adls.account-key and adls.sas-token.
func newAccount(props store.Settings, host string) *account {
	a := &account{Settings: object.Settings{Props: store.Layer(props), Err: Keys.CheckSpelling(props)}, host: host}
	ambient := cmp.Or(os.Getenv("AZURE_STORAGE_ACCOUNT_NAME"), os.Getenv("AZURE_STORAGE_ACCOUNT"))
	if len(props.Only(credentialKeys...)) == 0 {
		a.Props[connectionKey], a.Props[sasKey] = os.Getenv("AZURE_STORAGE_CONNECTION_STRING"), os.Getenv("AZURE_STORAGE_SAS_TOKEN")
		a.Props[keyKey] = cmp.Or(os.Getenv("AZURE_STORAGE_ACCOUNT_KEY"), os.Getenv("AZURE_STORAGE_KEY"))
		if a.Text(keyKey, sasKey) != "" {
			a.Props[nameKey] = cmp.Or(a.Text(nameKey), ambient)
		}
	}
	connection := map[string]string{}
	for pair := range strings.SplitSeq(a.Text(connectionKey), ";") {
		key, value, _ := strings.Cut(strings.TrimSpace(pair), "=")
		connection[strings.ToLower(key)] = value
	}
	if a.Text(connectionKey) != "" && connection["accountname"]+connection["blobendpoint"] == "" {
		a.Refuse(connectionKey, "a connection string with AccountName or BlobEndpoint")
	}
	endpoint := cmp.Or(a.Text(store.Azure.EndpointKey(), "adls.account-host"), connection["blobendpoint"])
	configured := cmp.Or(a.Text(nameKey, javaPrefix+"name"), connection["accountname"], accountAt(endpoint))
	a.name, _, _ = strings.Cut(host, ".")
	a.name = cmp.Or(a.name, configured, ambient)

	if suffix := connection["endpointsuffix"]; endpoint == "" && suffix != "" && suffix != publicSuffix {
		endpoint = cmp.Or(connection["defaultendpointsprotocol"], "https") + "://" + a.name + ".blob." + suffix
	}
	key, sas := cmp.Or(a.Text(keyKey, javaPrefix+"key"), connection["accountkey"]), cmp.Or(a.Text(sasKey), connection["sharedaccesssignature"])
	if configured != "" && configured != a.name {
		endpoint, key, sas = "", "", "" // They are another account's.
	}
	// Java's connection string is a URL, which may end in a signature.
	if own := a.of(a.Props, connectionKey); own != "" {
		address, signature, _ := strings.Cut(own, "?")
		endpoint, sas = strings.Replace(address, ".dfs.", ".blob.", 1), cmp.Or(signature, sas)
	}
	// As in Arrow, an authority that starts with a dot follows the account's name, and any other precedes it.
	if authority, scheme := a.Text("adls.blob-storage-authority"), cmp.Or(a.Text("adls.blob-storage-scheme"), "https"); endpoint == "" && authority != "" {
		if endpoint = scheme + "://" + authority + "/" + a.name; authority[0] == '.' {
			endpoint = scheme + "://" + a.name + authority
		}
	}
	if own := a.of(a.Props, sasKey); own != "" {
		key, sas = "", own
	}
	if accountAt(endpoint) != "" {
		endpoint = strings.Replace(endpoint, ".dfs.", ".blob.", 1)
	}
	maps.Copy(a.Props, store.Settings{store.Azure.EndpointKey(): endpoint, keyKey: key, sasKey: sas})
	a.custom = a.Address(store.Azure.EndpointKey(), "https")
	return a
}

// of returns the value of a setting that is given for this account alone, under KEY.HOST or else KEY.NAME.
func (a *account) of(settings store.Settings, key string) string {
	all := settings.Prefixed(key + ".")
	for _, host := range slices.Sorted(maps.Keys(all)) {
		if name, _, _ := strings.Cut(host, "."); name == a.name && all[a.host] == "" {
			return all[host]
		}
	}
	return all[a.host]
}

// endpoint returns the URL of the account's Blob service, which also serves accounts with a hierarchical namespace.
func (a *account) endpoint() (string, error) {
	host := strings.Replace(a.host, ".dfs.", ".blob.", 1)
	if !strings.Contains(host, ".") {
		host = a.name + ".blob." + publicSuffix
	}
	switch {
	case a.Err != nil:
		return "", a.Err
	case strings.Trim(a.name+a.host, "abcdefghijklmnopqrstuvwxyz0123456789.-") != "":
		return "", errs.Invalid("the name of a storage account has only lower-case letters and digits")
	case a.custom != nil:
		return strings.TrimSuffix(a.custom.String(), "/"), nil
	case a.name == "":
		return "", errs.Invalid("nothing names the storage account: write abfss://CONTAINER@ACCOUNT.dfs.%s/PATH, or set %s", publicSuffix, nameKey)
	case !isMicrosofts(host):
		return "", errs.Invalid("%s is not a host of Azure Storage; if you trust it with your credentials, set %s=https://%s",
			a.host, store.Azure.EndpointKey(), host)
	}
	return "https://" + host, nil
}

// client reaches one container.
type client struct {
	*container.Client
	// custom is the endpoint if the settings choose one.
	custom string
	sender object.Sender
}

func (s *Store) newClient(name, host string) (*client, error) {
	a, c := newAccount(s.cfg.Props, host), &client{}
	endpoint, err := a.endpoint()
	if err != nil {
		return nil, err
	}
	if a.custom != nil {
		c.custom = endpoint
	}
	c.sender.Name = "the Azure account " + a.name
	address := endpoint + "/" + url.PathEscape(name)
	// Package object repeats requests.
	options := &container.ClientOptions{ClientOptions: policy.ClientOptions{Transport: s.http, Retry: policy.RetryOptions{MaxRetries: -1}}}
	sas := a.Text(sasKey)
	if sas != "" {
		c.sender.Vended = s.vended
	}
	switch key := a.Text(keyKey); {
	case c.sender.Vended != nil || sas != "" && key == "":
		options.PerCallPolicies = []policy.Policy{signature{a, c.sender.Vended}}
		c.Client, err = container.NewClientWithNoCredential(address, options)
	case key != "":
		shared, bad := container.NewSharedKeyCredential(a.name, key)
		if bad != nil || a.name == "" {
			return nil, errs.Invalid("the setting %s must be a key in base64, and the account must have a name", keyKey)
		}
		c.Client, err = container.NewClientWithSharedKeyCredential(address, shared, options)
	case a.Flag("adls.anon", false) || a.Err != nil:
		c.Client, err = container.NewClientWithNoCredential(address, options)
	default:
		if s.identity == nil {
			if s.identity, err = newIdentity(&a.Settings, s.http); err != nil {
				return nil, err
			}
		}
		c.Client, err = container.NewClient(address, s.identity, options)
	}
	return c, cmp.Or(a.Err, err)
}

// signature adds a shared access signature to each request.
type signature struct {
	account *account
	vended  *object.Credentials
}

func (s signature) Do(r *policy.Request) (*http.Response, error) {
	sas := s.account.Text(sasKey)
	if s.vended != nil {
		settings, err := s.vended.Get(r.Raw().Context())
		if err != nil {
			return nil, err
		}
		sas = cmp.Or(s.account.of(settings, sasKey), settings[sasKey], sas)
	}
	u := r.Raw().URL
	u.RawQuery = strings.TrimPrefix(u.RawQuery+"&"+strings.TrimPrefix(sas, "?"), "&")
	return r.Next()
}

// identity gives tokens of Microsoft Entra.
type identity struct {
	// source is nil if the settings have the token.
	source        azcore.TokenCredential
	token, secret string
}

func newIdentity(s *object.Settings, transport policy.Transporter) (*identity, error) {
	i, options := &identity{token: s.Text("adls.token"), secret: s.Text("adls.client-secret")}, policy.ClientOptions{Transport: transport}
	var err error
	switch tenant, id := s.Text("adls.tenant-id"), s.Text("adls.client-id"); {
	case i.token != "":
	case i.secret+id == "":
		i.source, err = azidentity.NewDefaultAzureCredential(&azidentity.DefaultAzureCredentialOptions{ClientOptions: options, TenantID: tenant})
	case i.secret == "" || id == "" || tenant == "":
		return nil, errs.Invalid("set adls.tenant-id, adls.client-id and adls.client-secret together; a managed identity is chosen with AZURE_CLIENT_ID")
	default:
		i.source, err = azidentity.NewClientSecretCredential(tenant, id, i.secret, &azidentity.ClientSecretCredentialOptions{ClientOptions: options})
	}
	if err != nil {
		return nil, i.failure(err)
	}
	return i, nil
}

func (i *identity) GetToken(ctx context.Context, options policy.TokenRequestOptions) (azcore.AccessToken, error) {
	if i.source == nil {
		return azcore.AccessToken{Token: i.token, ExpiresOn: time.Now().Add(time.Hour)}, nil
	}
	token, err := i.source.GetToken(ctx, options)
	if err != nil {
		err = i.failure(err)
	}
	return token, err
}

// failure puts the library's report, which quotes the server's answer, on one line.
func (i *identity) failure(err error) error {
	report := secret.Without(strings.Join(strings.Fields(err.Error()), " "), []string{i.secret, os.Getenv("AZURE_CLIENT_SECRET")})
	return fmt.Errorf("no Azure credentials: set %s or %s, run 'az login', or set adls.anon=true for a public container (%.1000s)", keyKey, sasKey, report)
}
