// Package web is the HTTP front end: metrics, health and readiness, and the way to the console.
package web

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"sync"
	"time"

	"github.com/contrailmq/contrail/internal/access"
)

// Limits on slow and oversized requests.
const (
	readTimeout    = 10 * time.Second
	writeTimeout   = time.Minute
	idleTimeout    = 2 * time.Minute
	maxHeaderBytes = 32 << 10
)

// Config is what the pages are made from.
type Config struct {
	Guard   *access.Guard
	Metrics http.Handler
	// Console gets every other path. It has its own login, and leaves permissions to the brokers.
	Console http.Handler
	// Healthy returns why the process should be restarted, and Ready why it should get no clients.
	// Strangers read both, so they hold no detail.
	// Leads returns why it takes no sends although it is ready.
	Healthy, Ready, Leads func() error
	Log                   *slog.Logger
}

// Server serves until it is shut down.
type Server struct {
	http    *http.Server
	serving sync.WaitGroup
}

// route is a page with the permission that it needs.
type route struct {
	pattern string
	need    func(*access.Caller) error
	handler http.Handler
}

func anybody(*access.Caller) error { return nil }

func clusterReader(c *access.Caller) error { return c.Check(access.Get, access.Cluster()) }

// Start serves on listeners, and takes them over.
func Start(cfg Config, listeners ...net.Listener) *Server {
	mux := http.NewServeMux()
	for _, r := range []route{
		{"GET /healthz", anybody, probe(cfg.Healthy)},
		{"GET /readyz", anybody, probe(cfg.Ready)},
		{"GET /leaderz", anybody, probe(cfg.Leads)},
		{"GET /metrics", clusterReader, cfg.Metrics},
	} {
		mux.Handle(r.pattern, guarded(cfg.Guard, r))
	}
	mux.Handle("/", cfg.Console)
	s := &Server{http: &http.Server{
		Handler: mux, ReadTimeout: readTimeout, WriteTimeout: writeTimeout, IdleTimeout: idleTimeout, MaxHeaderBytes: maxHeaderBytes,
		ErrorLog: slog.NewLogLogger(cfg.Log.Handler(), slog.LevelDebug),
	}}
	for _, l := range listeners {
		s.serving.Go(func() { _ = s.http.Serve(l) }) // It ends only by a shutdown.
	}
	return s
}

// Shutdown answers the requests under way, until ctx ends.
func (s *Server) Shutdown(ctx context.Context) {
	if s.http.Shutdown(ctx) != nil {
		_ = s.http.Close()
	}
	s.serving.Wait()
}

func guarded(guard *access.Guard, r route) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		from, _ := netip.ParseAddrPort(req.RemoteAddr) // An unknown address matches no rule.
		caller, err := identify(guard, req, from.Addr())
		if err == nil {
			err = r.need(caller)
		}
		if guard.Count(access.HTTP, err) {
			guard.Warn(from, r.pattern, err)
		}
		switch {
		case err == nil:
			r.handler.ServeHTTP(w, req)
		case caller == nil || caller.Name() == "":
			w.Header().Set("WWW-Authenticate", `Basic realm="Contrail", charset="UTF-8"`)
			http.Error(w, "give an access key and its secret key as user name and password", http.StatusUnauthorized)
		default:
			http.Error(w, err.Error(), http.StatusForbidden)
		}
	})
}

func identify(guard *access.Guard, req *http.Request, from netip.Addr) (*access.Caller, error) {
	name, password, ok := req.BasicAuth()
	if !ok {
		return guard.Anonymous(from), nil
	}
	return guard.Claim(name, from).Prove(func(secret string) bool {
		// Digests have one length, so the time does not tell the secret's.
		want, got := sha256.Sum256([]byte(secret)), sha256.Sum256([]byte(password))
		return subtle.ConstantTimeCompare(want[:], got[:]) == 1
	})
}

func probe(check func() error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if err := check(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		_, _ = fmt.Fprintln(w, "ok")
	})
}
