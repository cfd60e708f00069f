package remoting

import "testing"

func TestSignatureCoversEveryFieldAndTheBody(t *testing.T) {
	// The signature is what `openssl dgst -sha1 -hmac secret -binary | base64` makes of "key21body".
	signed := Credentials{"key", "secret"}.Sign(Fields{}.With("b", "1").With("a", "2"), []byte("body"))
	if got := string(signed.Get(SignatureField)); got != "UGlNNYfiFzA6cEVlTneVR04VhhM=" {
		t.Fatalf("the signature is %s", got)
	}
	with := func(name, value string) Fields { return append(Fields{}.With(name, value), signed...) }
	var s Signer
	for name, c := range map[string]struct {
		fields       Fields
		body, secret string
		version      int32
		want         bool
	}{
		"as signed":                      {signed, "body", "secret", 0, true},
		"another secret":                 {signed, "body", "Secret", 0, false},
		"another body":                   {signed, "bodies", "secret", 0, false},
		"no signature":                   {signed[:len(signed)-1], "body", "secret", 0, false},
		"one more field":                 {with("c", "3"), "body", "secret", 0, false},
		"a field twice":                  {with("a", "2"), "body", "secret", 0, true},
		"a field with two values":        {with("a", "3"), "body", "secret", 0, false},
		"Go's unsigned token":            {with("SecurityToken", "t"), "body", "secret", 317, true},
		"Java 4.9.3's unsigned kind":     {with("_UNIQUE_KEY_QUERY", "true"), "body", "secret", 399, true},
		"a later Java's, which it signs": {with("_UNIQUE_KEY_QUERY", "true"), "body", "secret", 401, false},
	} {
		if s.Verify(&Command{Header: Header{Version: c.version}, Fields: c.fields, Body: []byte(c.body)}, c.secret) != c.want {
			t.Errorf("%s: want %v", name, c.want)
		}
	}
}
