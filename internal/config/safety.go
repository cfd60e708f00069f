package config

import (
	"fmt"
	"strings"
)

// asksForSafety reports whether an unknown key seems meant to protect the server. Ignoring it
// with a warning would leave its writer trusting in what is not there.
func asksForSafety(name string) bool {
	const slip = 3 // letters
	name = strings.ToLower(leadingName(strings.TrimPrefix(name, "-D")))
	for _, known := range []string{"aclenable", "enableacl", "authenticationenabled", "authorizationenabled"} {
		if len(name) <= len(known)+slip && editDistance(name, known) < slip {
			return true
		}
	}
	return strings.HasPrefix(name, "tls") || strings.HasPrefix(name, "ssl") || name == "usetls"
}

// unknownSafetyKey leaves the value out: it may be a secret.
func unknownSafetyKey(table []key, name string) error {
	if name = leadingName(name); strings.HasSuffix(strings.ToLower(name), "password") {
		return fmt.Errorf("%.60q is not supported; take the password off the key with 'openssl pkey', and remove the setting", name)
	}
	return fmt.Errorf("%.60q seems to ask for safety, but is not a known key; remove it, or use the nearest one, %s", name, nearest(table, name))
}
