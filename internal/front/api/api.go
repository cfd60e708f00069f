// Package api is the JSON API under /api/v1. It holds no rules: each request becomes requests to the
// brokers, signed with its sender's own keys, and they decide what is allowed.
package api

import (
	"context"
	_ "embed"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"

	"github.com/contrailmq/contrail/internal/access"
	"github.com/contrailmq/contrail/internal/admin"
	"github.com/contrailmq/contrail/internal/budget"
	"github.com/contrailmq/contrail/internal/front/web"
	"github.com/contrailmq/contrail/internal/link"
	"github.com/contrailmq/contrail/internal/lookup"
	"github.com/contrailmq/contrail/internal/remoting"
)

// pathPrefix begins every path.
const pathPrefix = "/api/v1"

// maxCalls bounds the requests under way, tails and exports among them.
const maxCalls = 128

//go:embed openapi.json
var description []byte

// Config is what the API is made from.
type Config struct {
	web.Backend
	// Demo has the pages point to the shop of package demo.
	Demo bool
}

// Handler is safe for concurrent use.
type Handler struct {
	cfg      Config
	mux      *http.ServeMux
	origins  http.CrossOriginProtection
	sessions sessions
	slots    chan struct{}
}

// New returns the API, with pages at every other path.
func New(cfg Config, pages http.Handler) *Handler {
	h := &Handler{cfg: cfg, mux: http.NewServeMux(), slots: make(chan struct{}, maxCalls)}
	methods := make(map[string][]string)
	for _, r := range routes() {
		methods[r.path] = append(methods[r.path], r.method)
		h.mux.HandleFunc(r.method+" "+pathPrefix+r.path, func(w http.ResponseWriter, req *http.Request) { h.serve(w, req, r) })
	}
	for path, allowed := range methods {
		h.mux.HandleFunc(pathPrefix+path, func(w http.ResponseWriter, req *http.Request) {
			w.Header().Set("Allow", strings.Join(allowed, ", "))
			refuse(w, req, statusf(http.StatusMethodNotAllowed, "this path takes %s", strings.Join(allowed, " and ")))
		})
	}
	h.mux.HandleFunc("GET "+pathPrefix+"/openapi.json", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(description)
	})
	h.mux.HandleFunc("/api/", func(w http.ResponseWriter, req *http.Request) {
		refuse(w, req, statusf(http.StatusNotFound, "there is no such path; %s/openapi.json lists them", pathPrefix))
	})
	h.mux.Handle("/", pages)
	return h
}

func (h *Handler) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	header := w.Header()
	header.Set("Content-Security-Policy", "default-src 'none'; frame-ancestors 'none'")
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "same-origin")
	header.Set("Cross-Origin-Resource-Policy", "same-origin")
	header.Set("Cache-Control", "no-store")
	switch open := !h.cfg.Guard.Enforcing(); {
	case open && !h.cfg.ForStrangers && !isFromOwnMachine(req):
		refuse(w, req, statusf(http.StatusForbidden, "this broker has no accounts, so its console and API answer only its own machine; create an account, "+
			"or start it with --set httpAllowAnonymous=true, which lets whoever reaches this port do everything"))
	case open && !h.isOwnHost(req.Host):
		refuse(w, req, statusf(http.StatusForbidden, "this broker has no accounts, so it does not answer to the name %.100q, which any web site could "+
			"point at it; use its IP address, add the name to httpAllowedHosts, or create an account", req.Host))
	case h.origins.Check(req) != nil:
		refuse(w, req, statusf(http.StatusForbidden, "a page of another origin may not make changes; behind a proxy, pass the Host header on"))
	default:
		h.mux.ServeHTTP(w, req)
	}
}

// isFromOwnMachine tells an operator from a network that was let in to read metrics.
func isFromOwnMachine(req *http.Request) bool {
	from, _ := netip.ParseAddrPort(req.RemoteAddr) // An unknown address is neither.
	own, ok := req.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	return from.Addr().IsLoopback() || ok && own.AddrPort().Addr().Unmap() == from.Addr().Unmap()
}

// isOwnHost takes any IP address, since a page can be given this server's origin only through a name.
func (h *Handler) isOwnHost(host string) bool {
	if name, _, err := net.SplitHostPort(host); err == nil {
		host = name
	}
	_, err := netip.ParseAddr(strings.Trim(host, "[]"))
	named := func(name string) bool { return strings.EqualFold(name, strings.TrimSuffix(host, ".")) }
	return err == nil || named("localhost") || slices.ContainsFunc(h.cfg.Hosts, named)
}

// call is one request.
type call struct {
	*Handler
	ctx  context.Context
	w    http.ResponseWriter
	req  *http.Request
	from netip.AddrPort
	// caller is anonymous, and keys are empty, unless an account was proved.
	caller *access.Caller
	keys   remoting.Credentials

	cluster *link.Client
	admin   *admin.Service
	lookup  *lookup.Service

	// failures are the brokers that have no part in the result.
	failures  []admin.Failure
	streaming bool

	room *budget.Hold
	// awaiting keeps [call.reclaim] from touching a connection that has gone on to another request.
	awaiting struct {
		sync.Mutex
		what      int32
		reclaimed bool
	}
}

func (h *Handler) serve(w http.ResponseWriter, req *http.Request, r *route) {
	ctx, cancel := context.WithCancel(req.Context())
	defer cancel()
	defer context.AfterFunc(h.cfg.Life, cancel)()
	c := &call{Handler: h, ctx: ctx, w: w, req: req}
	c.room = h.cfg.Memory.Hold(c.reclaim)
	defer c.room.Release()
	c.from, _ = netip.ParseAddrPort(req.RemoteAddr) // An unknown address matches no rule.
	if err := c.identify(); !r.public && err != nil {
		refuse(w, req, c.unauthorized(err))
	} else if r.public {
		c.finish(r.serve(c))
	} else {
		c.finish(c.withCluster(r.serve))
	}
}

// withCluster gives a request connections of its own, so that none outlives the proof of its keys.
func (c *call) withCluster(serve func(*call) error) (err error) {
	select {
	case c.slots <- struct{}{}:
		defer func() { <-c.slots }()
	default:
		return statusf(http.StatusServiceUnavailable, "%d requests are under way, which is the limit; close some tails, or try again", maxCalls)
	}
	if c.cluster, err = link.New(link.Config{NameServers: c.cfg.NameServers, Dialer: remoting.Dialer{Credentials: c.keys, Connect: c.connect}}); err != nil {
		return err
	}
	defer c.cluster.Close()
	c.admin, c.lookup = admin.New(c.cluster), lookup.New(c.cluster)
	return serve(c)
}

var errOtherSource = errors.New("the account's rules name source addresses, and that broker would see this console's and not yours; use that broker's own console")

// connect keeps an account from borrowing this machine's address, where its rules tell the two apart.
func (c *call) connect(ctx context.Context, addr string) (net.Conn, error) {
	conn, err := c.cfg.Connect(ctx, addr, c.from)
	if err != nil || slices.Contains(c.cfg.NameServers, addr) {
		return conn, err
	}
	if own, ok := conn.LocalAddr().(*net.TCPAddr); ok && !c.caller.AlikeFrom(own.AddrPort().Addr()) {
		_ = conn.Close()
		return nil, errOtherSource
	}
	return conn, nil
}
