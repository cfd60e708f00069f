//go:build linux

package main

import (
	"strings"
	"testing"
)

func TestUpdateFillsOnlyTheLinesThatTheRunCovers(t *testing.T) {
	const page = `Text stays.

| Workload | Contrail | Against Apache | Target |
|---|---:|---:|---:|
| Pipelined: 1 KiB, 4 × 64 | old | old | old |
| Small: 128 B, 4 × 64 | kept | kept | kept |

| Workload | Contrail | JetStream |
|---|---:|---:|
| Lone sender: 1 KiB, 1 × 1 | kept | kept |
`
	opts := mustParse(t, "-peers contrail,apache -only pipelined,lone-sender -rounds 1")
	taken := map[*peer][]sample{contrailPeer: samples(70_000), apachePeer: samples(10_000)}
	rows := []*row{{opts.workloads[0], taken}, {opts.workloads[1], taken}}
	for _, end := range []string{"\n", "\r\n"} {
		saved := strings.ReplaceAll(page, "\n", end)
		got, unplaced := update(saved, opts.peers, rows)
		if want := strings.Replace(saved, "old | old | old", "70,000/s | 7× (7–7) | 6×, met", 1); got != want {
			t.Errorf("got\n%s\nwant\n%s", got, want)
		}
		if len(unplaced) != 1 || unplaced[0] != rows[1] {
			t.Errorf("rows without a line: got %v, want the lone sender's", unplaced)
		}
	}
}
