//go:build linux

package main

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
)

// fault does harm to a whole group, or to a lone node with a nil follower, and returns when that has
// lasted long enough. The run then heals the network and the disks, and starts whatever is down.
type fault struct {
	name   string
	inject func(t *trial, leader, follower *node) error
}

func faultNames(round []fault) (names []string) {
	for _, f := range round {
		names = append(names, f.name)
	}
	return slices.Compact(names)
}

func (o options) round() []fault {
	switch {
	case o.clock:
		return clockFaults
	case o.lone:
		return loneFaults
	}
	return groupFaults
}

// planFaults shuffles each round, so that all kinds come equally often.
func planFaults(o options) (plan []fault, err error) {
	known := o.round()
	round := slices.Clone(known)
	if o.only != "" {
		round = nil
		for name := range strings.SplitSeq(o.only, ",") {
			i := slices.IndexFunc(known, func(f fault) bool { return f.name == strings.TrimSpace(name) })
			if i < 0 {
				return nil, fmt.Errorf("there is no fault %q; there are %s", name, strings.Join(faultNames(known), ", "))
			}
			round = append(round, known[i])
		}
	}
	for random := rand.New(rand.NewPCG(o.seed, 0)); len(plan) < o.faults; {
		random.Shuffle(len(round), func(i, j int) { round[i], round[j] = round[j], round[i] })
		plan = append(plan, round[:min(len(round), o.faults-len(plan))]...)
	}
	return plan, nil
}
