//go:build linux

package main

import (
	"os"
	"regexp"
)

var repairLine = regexp.MustCompile(`(?m)^.*(will replace its data.*is damaged|mending it from a peer).*$`)

// repairs keeps a node's healing from hiding a bug. One that a crash leaves damaged, or without an
// entry that it had confirmed, fetches the data from its peers, and the group looks whole again.
type repairs struct {
	// excused is set from the run's harm to the node's files until a repair, which may come much later.
	excused bool
	seen    int
}

func (r *repairs) check(log []byte) error {
	lines := repairLine.FindAll(log, -1)
	if len(lines) == r.seen {
		return nil
	}
	if !r.excused {
		return violationf("a node found damage that nobody had done: %s", lines[r.seen])
	}
	r.excused, r.seen = false, len(lines)
	return nil
}

func (c *cluster) checkRepairs() error {
	for _, n := range c.nodes {
		log, _ := os.ReadFile(n.logPath()) // The spare one may have none yet.
		if err := n.repairs.check(log); err != nil {
			return err
		}
	}
	return nil
}
