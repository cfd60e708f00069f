//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"time"
)

const profileLength = 3 * time.Second

// profile records s during extra turns at w, so that the profiler slows no measured one.
func (b *benchmark) profile(ctx context.Context, w *workload, s *server) error {
	var (
		fetching sync.WaitGroup
		profile  []byte
		fetchErr error
	)
	fetching.Go(func() { profile, fetchErr = fetchProfile(ctx, s.pprof) })
	err := b.repeat(ctx, w, s, profileLength)
	fetching.Wait()
	if err := errors.Join(err, fetchErr); err != nil {
		return fmt.Errorf("profile %v: %w", w, err)
	}
	path := filepath.Join(b.profileDir, w.name+".pprof")
	log.Printf("go tool pprof -top %s %s", b.contrail, path)
	return os.WriteFile(path, profile, 0o644)
}

func fetchProfile(ctx context.Context, addr string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, profileLength+time.Minute)
	defer cancel()
	url := fmt.Sprintf("http://%s/debug/pprof/profile?seconds=%.0f", addr, profileLength.Seconds())
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return nil, err
	}
	defer func() { _ = resp.Body.Close() }()
	if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s answered %s", url, resp.Status)
	}
	return io.ReadAll(resp.Body)
}
