package lookup

import (
	"crypto/sha256"
	"fmt"
)

// Text from largeText on is given in Base64 if JSON would more than triple it.
const largeText = 256 << 10

// swells reports whether a large text is mostly characters that take six bytes in JSON.
func swells(text []byte) bool {
	if len(text) < largeText {
		return false
	}
	escaped := 0
	for _, c := range text {
		if c < ' ' && c != '\n' && c != '\r' && c != '\t' || c == '<' || c == '>' || c == '&' {
			escaped++
		}
	}
	return 5*escaped > 2*len(text)
}

func (s *Summary) bodyBytes() int {
	if s.Body == nil {
		return len(s.BodyBase64)
	}
	return len(*s.Body)
}

func (s *Summary) bodyDigest() [sha256.Size]byte {
	if s.Body == nil {
		return sha256.Sum256(s.BodyBase64)
	}
	digest := sha256.New()
	for rest := *s.Body; rest != ""; rest = rest[min(len(rest), largeText):] { // In steps, or it would be copied whole.
		digest.Write([]byte(rest[:min(len(rest), largeText)]))
	}
	return [sha256.Size]byte(digest.Sum(nil))
}

// bodyAllowance bounds the bodies in an answer, as [Query.BodyBytes] says.
type bodyAllowance struct{ limit, used int }

// admit leaves a message's bodies out once the limit has been reached.
func (a *bodyAllowance) admit(m *Message) {
	if a.limit > 0 && a.used >= a.limit {
		m.Body, m.BodyBase64 = new(""), nil
		m.BodyError = fmt.Sprintf("it is left out, since this answer has %d MiB of bodies; ask for this message by its offset id", a.limit>>20)
		for i := range m.Copies {
			m.Copies[i].Body, m.Copies[i].BodyBase64 = nil, nil
		}
	} else {
		a.used += m.bodyBytes()
	}
}
