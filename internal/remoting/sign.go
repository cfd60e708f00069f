package remoting

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha1"
	"encoding/base64"
	"slices"
)

// The fields that carry a signature.
const (
	AccessKeyField = "AccessKey"
	SignatureField = "Signature"
)

// Credentials sign requests. The zero value signs nothing.
type Credentials struct{ AccessKey, SecretKey string }

// Sign returns fields and their signature, which covers their values in the order of their names,
// and then the body. It does not change fields.
func (c Credentials) Sign(fields Fields, body []byte) Fields {
	if c.AccessKey == "" {
		return fields
	}
	signed := append(make(Fields, 0, len(fields)+2), fields...).With(AccessKeyField, c.AccessKey)
	slices.SortFunc(signed, func(a, b Field) int { return bytes.Compare(a.Name, b.Name) })
	mac := hmac.New(sha1.New, []byte(c.SecretKey))
	for _, f := range signed {
		mac.Write(f.Value)
	}
	mac.Write(body)
	return signed.With(SignatureField, base64.StdEncoding.EncodeToString(mac.Sum(nil)))
}
