//go:build linux

package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
)

// request returns the status of an answer, its size, and what it says of bodies or else its start.
func (t *target) request(ctx context.Context, method, path string, body []byte) (string, error) {
	req, err := http.NewRequestWithContext(ctx, method, "http://"+t.web+path, bytes.NewReader(body))
	if err != nil {
		return "", err
	}
	if len(body) > 0 {
		req.Header.Set("Expect", "100-continue") // Or the write may fail before the refusal is read.
	}
	resp, err := (&http.Transport{DisableKeepAlives: true, ExpectContinueTimeout: quickly}).RoundTrip(req)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	at := max(bytes.Index(text, []byte(`"bodyError"`)), 0)
	return fmt.Sprintf("%d, %d MiB: %.300s", resp.StatusCode, len(text)>>20, text[at:]), err
}

func httpInputs(t *target) []input {
	const send = "/api/v1/topics/" + largeTopic + "/messages"
	posted := func(body func() string) giver {
		once := sync.OnceValue(func() []byte { return []byte(body()) })
		return func(ctx context.Context) (string, error) { return t.request(ctx, http.MethodPost, send, once()) }
	}
	got := func(path string) giver {
		return func(ctx context.Context) (string, error) { return t.request(ctx, http.MethodGet, "/api/v1"+path, nil) }
	}
	start := func(length int) string {
		return fmt.Sprintf("POST %s HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n", send, length)
	}
	const bomb = `expands to more than \d+ MiB|` + noRoom
	return []input{
		{name: "HTTP: a header of 1 MiB", want: `431 Request Header Fields Too Large`, crowd: 50,
			give: told(t.web, atOnce([]byte(repeated("GET / HTTP/1.1\r\nHost: localhost\r\nX: ", "x", 1<<20, "")())))},
		{name: "HTTP: a body of 1 GiB", want: `body is over 24 MiB`, give: told(t.web, atOnce([]byte(start(1<<30))))},
		{name: "HTTP: a message of 23 MiB", want: `the body has \d+ bytes; give|` + noRoom, crowd: 20, long: true, give: posted(repeated(`{"body":"`, "x", 23<<20, `"}`))},
		{name: "HTTP: 7,000,000 keys", want: `more than \d+ values|` + noRoom, crowd: 8, give: posted(repeated(`{"keys":[`, `"",`, 7_000_000, `""]}`))},
		{name: "HTTP: JSON nested 200,000 deep", want: `exceeded max depth`, crowd: 50, give: posted(repeated(`{"keys":`, "[", 200_000, ""))},
		{name: "HTTP: SQL92 nested 5,000 deep", want: `nest more than 500 deep`, crowd: 20, give: got("/messages?topic=" + largeTopic + "&where=" + strings.Repeat("(", 5000))},
		{name: "HTTP: half of a largest body", want: noRoom, crowd: 100, spared: 1, long: true, give: told(t.web, atOnce([]byte(start(24<<20)+strings.Repeat(" ", 12<<20))))},
		{name: "HTTP: find shows bombs", want: bomb, crowd: 10, give: got("/messages?term=" + bombTopic)},
		{name: "HTTP: why shows bombs", want: bomb, crowd: 10, give: got("/trails?term=" + bombTopic)},
		{name: "HTTP: why shows 160 MiB of bodies", want: `it is left out, since|` + noRoom, crowd: 10, long: true, give: got("/trails?term=" + swollenTopic)},
		{name: "HTTP: exports of 160 MiB that are never read", want: `cut short|` + noRoom, crowd: 40, spared: 4, long: true, give: func(ctx context.Context) (string, error) {
			conn, err := dial(ctx, t.web)
			if err != nil {
				return "", err
			}
			defer conn.Close()
			atOnce([]byte("GET /api/v1/messages/export?term="+swollenTopic+" HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n"))(ctx, conn)
			t.sitStill(ctx, conn.LocalAddr())
			text, _ := io.ReadAll(io.LimitReader(conn, 20<<20)) // A reset cuts it short too.
			if bytes.HasPrefix(text, []byte("HTTP/1.1 200")) && len(text) < 20<<20 {
				return "cut short", ctx.Err()
			}
			return fmt.Sprintf("%.1000s", text), ctx.Err()
		}},
	}
}
