package cli

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/pprof"
	"sync"
	"time"
)

// serveProfiles serves Go's profiles until stop is called. They show what the process holds, to
// anybody who asks, so they stay on loopback.
func serveProfiles(ctx context.Context, hostPort string, log *slog.Logger) (stop func(), err error) {
	host, port, err := net.SplitHostPort(hostPort)
	if err != nil || host == "" {
		return nil, usagef("--pprof %q is not HOST:PORT, such as 127.0.0.1:6060", hostPort)
	}
	addr, err := resolveHost(ctx, "--pprof", host)
	if err != nil {
		return nil, err
	}
	if !addr.IsLoopback() {
		return nil, usagef("--pprof listens only on loopback; use 127.0.0.1:%s", port)
	}
	listener, err := net.Listen("tcp", net.JoinHostPort(addr.String(), port))
	if err != nil {
		return nil, fmt.Errorf("--pprof: %w", err)
	}
	mux := http.NewServeMux()
	mux.HandleFunc("/debug/pprof/", pprof.Index)
	mux.HandleFunc("/debug/pprof/profile", pprof.Profile)
	mux.HandleFunc("/debug/pprof/symbol", pprof.Symbol)
	mux.HandleFunc("/debug/pprof/trace", pprof.Trace)
	web := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	var serving sync.WaitGroup
	serving.Go(func() { _ = web.Serve(listener) })
	log.Info("serving profiles", "url", fmt.Sprintf("http://%v/debug/pprof/", listener.Addr()))
	return func() {
		_ = web.Close()
		serving.Wait()
	}, nil
}
