package kafka

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io/fs"
	"os"
	"strings"

	"github.com/nilas-io/nilas/internal/errs"
)

const pemOnly = "Nilas reads certificates and unencrypted keys in PEM; convert a JKS or PKCS #12 store with keytool or openssl"

// pem returns the text of a setting that may be given as it is, or as the name of a file.
func (s *settings) pem(texts, files []string) ([]byte, error) {
	if text, file := s.get(texts...), s.get(files...); text != "" || file == "" {
		return []byte(text), nil
	}
	text, err := os.ReadFile(s.get(files...))
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		// The name is left out, as it may be a key that was put in the wrong setting.
		return nil, errs.Invalid("cannot read the file that the setting kafka.%s names: %w", strings.Join(files, " or kafka."), failed.Err)
	}
	return text, err
}

// TLS returns what the ssl.* settings of another client ask for. Users write them after "kafka." and a prefix.
func TLS(values map[string]string, prefix string) (*tls.Config, error) {
	config, err := newSettings(values).tls()
	if err != nil {
		return nil, errs.Invalid("%s", strings.ReplaceAll(err.Error(), "kafka.ssl.", "kafka."+prefix+"ssl."))
	}
	return config, nil
}

func (s *settings) tls() (*tls.Config, error) {
	s.get("ssl.truststore.type", "ssl.keystore.type") // The contents show whether a store is PEM.
	authority, noAuthority := s.pem([]string{"ssl.ca.pem", "ssl.truststore.certificates"}, []string{"ssl.ca.location", "ssl.truststore.location"})
	chain, noChain := s.pem([]string{"ssl.certificate.pem", "ssl.keystore.certificate.chain"}, []string{"ssl.certificate.location", "ssl.keystore.location"})
	key, noKey := s.pem([]string{"ssl.key.pem", "ssl.keystore.key"}, []string{"ssl.key.location", "ssl.keystore.location"})
	for _, err := range []error{noAuthority, noChain, noKey} {
		if err != nil {
			return nil, err
		}
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if len(authority) > 0 {
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(authority) {
			return nil, errs.Invalid("the authority in the settings kafka.ssl.* has no certificate: %s", pemOnly)
		}
	}
	if len(chain)+len(key) > 0 {
		pair, err := tls.X509KeyPair(chain, key)
		if err != nil {
			return nil, errs.Invalid("the settings kafka.ssl.* give no client certificate with its key (%w): %s", err, pemOnly)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	const identification = "ssl.endpoint.identification.algorithm"
	_, given := s.values[identification]
	switch algorithm := strings.ToLower(s.get(identification)); {
	case strings.EqualFold(s.get("enable.ssl.certificate.verification"), "false"):
		config.InsecureSkipVerify = true
	case given && (algorithm == "" || algorithm == "none"):
		config.InsecureSkipVerify, config.VerifyConnection = true, anyName(config.RootCAs)
	}
	return config, nil
}

// anyName checks that one of the authorities has signed a broker's certificate, whatever host that names.
func anyName(authorities *x509.CertPool) func(tls.ConnectionState) error {
	return func(state tls.ConnectionState) error {
		options := x509.VerifyOptions{Roots: authorities, Intermediates: x509.NewCertPool()}
		for _, certificate := range state.PeerCertificates[1:] {
			options.Intermediates.AddCert(certificate)
		}
		if _, err := state.PeerCertificates[0].Verify(options); err != nil {
			return &tls.CertificateVerificationError{UnverifiedCertificates: state.PeerCertificates, Err: err}
		}
		return nil
	}
}
