package link

import (
	"net"
	"testing"
	"time"
)

func TestABrokerThatIsWaitedForIsDialledUntilItIsBack(t *testing.T) {
	b := Broker{Addr: deadAddress(t)}
	c := newClient(t, b.Addr)
	back := c.Comeback(b, time.Hour)
	if again := c.Comeback(b, 0); again != back {
		t.Error("two who wait for one broker dial it apart")
	}
	// Nobody comes back here, and the client's Close must end that wait.
	never := c.Comeback(Broker{Addr: "127.0.0.1:0"}, time.Hour)

	l, err := net.Listen("tcp", b.Addr)
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	receive(t, back)
	if c.Connection(b) == nil {
		t.Error("the connection is not kept for the next request")
	}
	select {
	case <-never:
		t.Error("a broker that is down is said to be back")
	default:
	}
}
