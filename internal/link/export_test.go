package link

import "testing"

// For the tests that start a server, which imports this package for its console.
var (
	NewTestClient = newClient
	Receive       = receive[string]
)

func StartNameServer(t *testing.T) (addr string) { return startNameServer(t).addr }
