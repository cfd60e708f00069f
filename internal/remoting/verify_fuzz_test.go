package remoting

import "testing"

// What is signed passes with its secret alone, and not with another body.
func FuzzVerify(f *testing.F) {
	f.Add(frame(JSON, javaSend, "body"))
	f.Add(frame(JSON, `{"extFields":{"a":"1","a":"2","SecurityToken":"t"}}`, ""))
	f.Fuzz(func(t *testing.T, data []byte) {
		req, err := decodeFrame(data)
		if err != nil {
			return
		}
		var s Signer
		unique := make(map[string]bool)
		for _, field := range req.Fields.With(AccessKeyField, "").With(SignatureField, "") {
			unique[string(field.Name)] = true
		}
		signable := len(unique) == len(req.Fields)+2
		req.Fields = Credentials{"key", "secret"}.Sign(req.Fields, req.Body)
		if signable && !s.Verify(req, "secret") || s.Verify(req, "another") {
			t.Errorf("%s was judged wrongly", describe(req))
		}
		if req.Body = append(req.Body, 0); signable && s.Verify(req, "secret") && req.Fields.Get("SecurityToken") == nil && req.Fields.Get("_UNIQUE_KEY_QUERY") == nil {
			t.Errorf("%s passed with another body", describe(req))
		}
	})
}
