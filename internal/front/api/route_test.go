package api

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/contrailmq/contrail/internal/access"
	"github.com/contrailmq/contrail/internal/front/web"
	"github.com/contrailmq/contrail/internal/remoting"
)

func FuzzBind(f *testing.F) {
	f.Add("term=k&limit=5&prefix=true&zone=%2B08:00", `{"terms":["a"],"dryRun":true}`)
	f.Add("limit=-1;", "\uFEFF{}{")
	f.Fuzz(func(t *testing.T, query, body string) {
		var s search
		read := bind(&http.Request{Method: http.MethodGet, URL: &url.URL{RawQuery: query}}, nil, &s)
		if read == nil {
			_, read = s.query()
		}
		for _, err := range []error{read, bind(&http.Request{Method: http.MethodPost, URL: &url.URL{}}, strings.NewReader(body), new(redriveOrder))} {
			if err != nil && statusOf(err) != http.StatusBadRequest || s.Limit < 0 {
				t.Errorf("%v, limit %d", err, s.Limit)
			}
		}
	})
}

func TestWithoutAccountsOtherMachinesMustBeLetIn(t *testing.T) {
	own := &net.TCPAddr{IP: net.ParseIP("192.0.2.1"), Port: 8080}
	for _, c := range []struct {
		from    string
		backend web.Backend
		want    int
	}{
		{"127.0.0.1:1", web.Backend{Guard: &access.Guard{}}, http.StatusNotFound},
		{"[::1]:1", web.Backend{Guard: &access.Guard{}}, http.StatusNotFound},
		{"192.0.2.1:1", web.Backend{Guard: &access.Guard{}}, http.StatusNotFound},
		{"192.0.2.2:1", web.Backend{Guard: &access.Guard{}}, http.StatusForbidden},
		{"192.0.2.2:1", web.Backend{Guard: &access.Guard{}, ForStrangers: true}, http.StatusNotFound},
		{"192.0.2.2:1", web.Backend{Guard: &access.Guard{Accounts: access.Fixed{}}}, http.StatusNotFound},
	} {
		for _, path := range []string{"/", "/api/v1/nothing"} {
			w := httptest.NewRecorder()
			req := httptest.NewRequestWithContext(context.WithValue(t.Context(), http.LocalAddrContextKey, own), http.MethodGet, path, nil)
			req.Host, req.RemoteAddr = own.String(), c.from
			New(Config{Backend: c.backend}, http.NotFoundHandler()).ServeHTTP(w, req)
			if w.Code != c.want || strings.Contains(w.Body.String(), "httpAllowAnonymous") != (c.want == http.StatusForbidden) {
				t.Errorf("%s from %s, with %+v: %d %s", path, c.from, c.backend, w.Code, w.Body)
			}
		}
	}
}

func TestSessionsEndWithTimeAndWithTheirOwnAccountsLogins(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s sessions
		lasts := func(token string) bool {
			_, ok := s.find(token)
			return ok
		}
		other, first := s.begin(remoting.Credentials{AccessKey: "other"}), s.begin(remoting.Credentials{AccessKey: "busy"})
		for range maxSessions {
			s.begin(remoting.Credentials{AccessKey: "busy"})
		}
		if lasts(first) || !lasts(other) || lasts("") || len(s.byToken) != maxSessions+1 {
			t.Errorf("the oldest lasts: %v; the other's: %v; %d are kept", lasts(first), lasts(other), len(s.byToken))
		}
		if time.Sleep(sessionLife); lasts(other) {
			t.Error("a session outlives its time")
		}
	})
}
