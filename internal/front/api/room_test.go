package api_test

import (
	"bufio"
	"bytes"
	"fmt"
	"net"
	"net/http"
	"runtime/debug"
	"strings"
	"testing"

	"github.com/contrailmq/contrail/client"
	"github.com/contrailmq/contrail/internal/server"
)

// startCapped starts a server with the smallest pools.
func startCapped(t *testing.T) user {
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(384 << 20))
	return start(t, server.Config{})
}

func TestABodyThatStallsGivesWayToAnother(t *testing.T) {
	u := startCapped(t)
	stalled, err := net.Dial("tcp", u.server.WebAddr().String())
	check(t, err)
	defer stalled.Close()
	_, err = fmt.Fprintf(stalled, "POST /api/v1/topics/T/messages HTTP/1.1\r\nHost: localhost\r\nExpect: 100-continue\r\nContent-Length: %d\r\n\r\n", 20<<20)
	check(t, err)
	answers := bufio.NewReader(stalled)
	next := func() string {
		resp, err := http.ReadResponse(answers, nil)
		check(t, err)
		defer resp.Body.Close()
		var text bytes.Buffer
		_, _ = text.ReadFrom(resp.Body)
		return resp.Status + text.String()
	}
	if said := next(); !strings.HasPrefix(said, "100") { // It has the room.
		t.Fatal(said)
	}
	u.get("/messages?term=none").has()
	if said := next(); !strings.Contains(said, "it stalled") {
		t.Error(said)
	}
}

func TestTooManyValuesAreNotDecoded(t *testing.T) {
	start(t, server.Config{}).post("/topics/T/messages", `{"keys":[`+strings.Repeat(`"",`, 250_000)+`""]}`).is(http.StatusRequestEntityTooLarge, "more than 250000 values")
}

func TestAnAnswerWithTrailsIsBounded(t *testing.T) {
	u := start(t, server.Config{})
	p := u.producer(client.Compression(client.Zstd, 1))
	for range 4 {
		_, err := p.Send(t.Context(), client.Message{Topic: "T", Keys: []string{"k"}, Body: make([]byte, 4<<20)})
		check(t, err)
	}
	// Two bodies, which would take 48 MiB as text.
	if a := u.get("/trails?term=k"); len(a.text) > 12<<20 || bytes.Count(a.text, []byte("it is left out")) != 2 || bytes.Count(a.text, []byte(`"bodyBase64"`)) != 2 {
		t.Errorf("got %d bytes: %.300s", len(a.text), a.text)
	}
}
