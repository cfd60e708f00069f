package secure

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
)

// pemTexts are the contents of a certificate's, a key's and the authorities' file.
type pemTexts [3][]byte

// identity is what [Files] hold. Both parts may be nil.
type identity struct {
	own     []tls.Certificate
	trusted *x509.CertPool
}

func (f Files) read() (texts pemTexts, err error) {
	for i, path := range []string{f.Cert, f.Key, f.Trust} {
		if path == "" {
			continue
		}
		text, err := os.ReadFile(path)
		if err != nil {
			return texts, fmt.Errorf("cannot read a file for TLS: %w", err)
		}
		texts[i] = bytes.ReplaceAll(text, []byte("\ufeff"), nil) // PEM would skip the block after a byte-order mark.
	}
	return texts, nil
}

func (f Files) parse(texts pemTexts) (id identity, err error) {
	cert, key, trust := texts[0], texts[1], texts[2]
	if bytes.Contains(key, []byte("ENCRYPTED PRIVATE KEY")) || bytes.Contains(key, []byte("4,ENCRYPTED")) {
		return id, fmt.Errorf("the key in %s has a password; take it off with 'openssl pkey', and keep the file private", f.Key)
	}
	if f.Cert != "" || f.Key != "" {
		pair, err := tls.X509KeyPair(cert, key)
		if err != nil {
			return id, fmt.Errorf("%q and %q are not a certificate and its key, in PEM: %w", f.Cert, f.Key, err)
		}
		id.own = []tls.Certificate{pair}
	}
	if f.Trust != "" {
		if id.trusted = x509.NewCertPool(); !id.trusted.AppendCertsFromPEM(trust) {
			return id, fmt.Errorf("%s holds no certificate in PEM", f.Trust)
		}
	}
	return id, nil
}

func (f Files) load() (identity, error) {
	texts, err := f.read()
	if err != nil {
		return identity{}, err
	}
	return f.parse(texts)
}

// Client returns the configuration of a dialer. It checks servers against Trust, or else against
// the system's authorities, unless verify is false. Its own certificate is read for each connection.
func (f Files) Client(verify bool) (*tls.Config, error) {
	first, err := f.load()
	if err != nil {
		return nil, err
	}
	cfg := &tls.Config{RootCAs: first.trusted, InsecureSkipVerify: !verify}
	if f.Cert != "" {
		cfg.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			if now, err := f.load(); err == nil {
				return &now.own[0], nil
			}
			return &first.own[0], nil
		}
	}
	return cfg, nil
}
