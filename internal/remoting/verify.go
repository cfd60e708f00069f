package remoting

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha1"
	"encoding/base64"
	"hash"
	"slices"
)

// signatureLength is the length of every signature.
const signatureLength = (sha1.Size + 2) / 3 * 4

// lastPartialSigner is the version of Java 4.9.3, the last that left a query's kind unsigned.
const lastPartialSigner = 399

// Signer computes and checks signatures. While the secret stays the same it allocates nothing.
// The zero value is ready; it is not safe for concurrent use.
type Signer struct {
	secret string
	mac    hash.Hash
	sorted Fields
	sum    [sha1.Size]byte
	text   [signatureLength]byte
}

// Verify reports, in constant time, whether req was signed with a secret.
func (s *Signer) Verify(req *Command, secret string) bool {
	signedWithout := func(unsigned string) bool {
		want := s.signature(req, secret, unsigned)
		return want != nil && hmac.Equal(want, req.Fields.Get(SignatureField))
	}
	// The official Go client sends a token without signing it. Neither field bears on a permission.
	const token, queryKind = "SecurityToken", "_UNIQUE_KEY_QUERY"
	return signedWithout(SignatureField) ||
		req.Fields.Get(token) != nil && signedWithout(token) ||
		req.Version <= lastPartialSigner && req.Fields.Get(queryKind) != nil && signedWithout(queryKind)
}

// Signature returns the signature that req should have, which is valid until the next call.
func (s *Signer) Signature(req *Command, secret string) []byte {
	return s.signature(req, secret, SignatureField)
}

// signature returns nil if a field has two values, of which a handler might read the unsigned one.
// Java's binary headers do repeat fields, with one value.
func (s *Signer) signature(req *Command, secret, unsigned string) []byte {
	if s.mac == nil || s.secret != secret {
		s.secret, s.mac = secret, hmac.New(sha1.New, []byte(secret))
	}
	s.sorted = append(s.sorted[:0], req.Fields...)
	defer clear(s.sorted) // It would keep a large frame alive.
	slices.SortFunc(s.sorted, func(a, b Field) int { return bytes.Compare(a.Name, b.Name) })
	s.mac.Reset()
	for i, f := range s.sorted {
		switch {
		case i > 0 && bytes.Equal(f.Name, s.sorted[i-1].Name):
			if !bytes.Equal(f.Value, s.sorted[i-1].Value) {
				return nil
			}
		case string(f.Name) != SignatureField && string(f.Name) != unsigned:
			s.mac.Write(f.Value)
		}
	}
	s.mac.Write(req.Body)
	base64.StdEncoding.Encode(s.text[:], s.mac.Sum(s.sum[:0]))
	return s.text[:]
}
