package remoting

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
	return signed.With(SignatureField, string(new(Signer).Signature(&Command{Fields: signed, Body: body}, c.SecretKey)))
}
