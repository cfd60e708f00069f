//go:build linux

package main

import "time"

const (
	// tlsStart begins a record of 16 KiB with a ClientHello, whose length follows.
	tlsStart = "\x16\x03\x01\x40\x00\x01"
	// proxyStart begins a balancer's header for TCP, whose length follows.
	proxyStart = "\r\n\r\n\x00\r\nQUIT\n\x21\x11"
	// closed is all that can be asked where the peer has not yet said which protocol it speaks.
	closed = `^closed`
)

func openingInputs(t *target) []input {
	return []input{
		{name: "peers: a frame of 200 MiB", want: `does not speak the protocol`, crowd: 30, give: told(t.peers, atOnce([]byte("\x0C\x80\x00\x00\x00\x00\x00\x00N")))},
		{name: "TLS: a hello of 16 MiB", want: `handshake message of length \d+ bytes exceeds`, once: true,
			give: t.logged(t.broker, atOnce([]byte(repeated(tlsStart+"\xFF\xFF\xFF", "\x00", 16<<10, "")())))},
		{name: "PROXY: a header that is none", want: `not of version 2 of the PROXY protocol`, once: true,
			give: t.logged(t.broker, atOnce([]byte("\r\nPROXY TCP4 and so on")))},
	}
}

// slowInputs drip, until the limit that the docs give for each.
func slowInputs(t *target) []input {
	drip := func(name, want string, crowd int, limit time.Duration, give giver) input {
		return input{name: name, want: want, crowd: crowd, within: limit + quickly, slow: true, long: limit > 2*idleLimit, give: give}
	}
	frame := withHeader(repeated("", " ", 10_000, "")())[:10]
	const noRequest = `no whole request came`
	return []input{
		drip("broker: a frame that drips", noRequest, 50, 2*idleLimit, t.logged(t.broker, dripping(frame, ' '))),
		drip("name server: a frame that drips", noRequest, 50, 2*idleLimit, t.logged(t.nameServer, dripping(frame, ' '))),
		drip("gRPC: a preface that drips", closed, 50, 10*time.Second, told(t.grpc, dripping([]byte("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\x00\x06\x00\x04\x00\x00\x00\x00\x00"), 0))),
		drip("HTTP: a header that drips", closed, 50, 10*time.Second, told(t.web, dripping([]byte("GET / HTTP/1.1\r\nX: "), 'x'))),
		drip("HTTP: a body that drips", `did not arrive whole`, 50, 10*time.Second,
			told(t.web, dripping([]byte("POST /api/v1/topics HTTP/1.1\r\nHost: localhost\r\nContent-Length: 10000\r\n\r\n"), ' '))),
		drip("peers: a greeting that drips", closed, 20, 3*time.Second, told(t.peers, dripping([]byte("\x00\x00\xFF\xFF"), 0))),
		drip("TLS: a hello that drips", closed, 200, 30*time.Second, told(t.grpc, dripping([]byte(tlsStart+"\x00\xFF\xFF"), 0))),
		drip("PROXY: a header that drips", closed, 200, 30*time.Second, told(t.nameServer, dripping([]byte(proxyStart+"\xFF\xFF"), 0))),
	}
}
