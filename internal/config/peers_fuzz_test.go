package config

import "testing"

// A peer has one form, so what is read must read as itself.
func FuzzParsePeer(f *testing.F) {
	for _, seed := range []string{"MQ1", " 10.0.0.2:10912 ", "[::ffff:1.2.3.4]:007", "::1", "fe80::1%eth0", "::%[0"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if addr, err := ParsePeer(text); err == nil {
			if again, err := ParsePeer(addr); again != addr {
				t.Errorf("%q is read as %q, and that as %q, %v", text, addr, again, err)
			}
		}
	})
}
