package interop

import (
	"testing"
	"time"

	"github.com/contrailmq/contrail/interop/internal/client"
)

// Java guesses the window of a unique key. It opens after a message that is days old, or whose
// producer has another clock.
func TestCase10And11AWindowThatOpensTooLate(t *testing.T) {
	skipOnApache(t, "it keeps to the window")
	eachShared(t, javaLibraries, 1, func(s *scene, lib library) {
		sent := s.producer(golang).send(s.keyed("m", "order"))[0]
		late := client.Query{Index: client.ByUniqueKey, Key: sent.UniqueKey, BeginMillis: time.Now().Add(8 * time.Hour).UnixMilli()}
		expectBodies(s.t, "by unique key", s.admin(lib).query(late), "m")
	})
}
