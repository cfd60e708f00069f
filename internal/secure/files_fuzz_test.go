package secure

import (
	"strings"
	"testing"
)

// PEM files give an identity, or an error that names one of them.
func FuzzParseFiles(f *testing.F) {
	f.Add("-----BEGIN CERTIFICATE-----\nAA==\n-----END CERTIFICATE-----\n", "Proc-Type: 4,ENCRYPTED", "")
	f.Fuzz(func(t *testing.T, cert, key, trust string) {
		id, err := Files{"cert.pem", "key.pem", "trust.pem"}.parse(pemTexts{[]byte(cert), []byte(key), []byte(trust)})
		if err == nil && (len(id.own) != 1 || id.trusted == nil) || err != nil && !strings.Contains(err.Error(), ".pem") {
			t.Errorf("got %+v, %v", id, err)
		}
	})
}
