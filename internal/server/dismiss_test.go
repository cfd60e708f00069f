package server

import (
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	"github.com/contrailmq/contrail/internal/inproc"
)

func TestTwoShortElectionsCloseNoConnection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := inproc.Listen()
		defer l.Close()
		port := newLedPort(l)
		go func() { _, _ = port.Accept() }() // The port keeps it.
		client, err := l.Dial(t.Context(), netip.AddrPort{})
		if err != nil {
			t.Fatal(err)
		}
		defer client.Close()
		synctest.Wait()

		port.setLed(false)
		port.setLed(true)
		time.Sleep(dismissAfter - time.Millisecond)
		port.setLed(false)
		lost := time.Now()
		if _, err := client.Read(make([]byte, 1)); err == nil || time.Since(lost) != dismissAfter {
			t.Errorf("it ended with %v after %v without a leader", err, time.Since(lost))
		}
	})
}
