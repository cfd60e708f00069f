package replica

// The simulation takes the steps for which Start has goroutines, in an order of its own.

func (n *Node) StartByHand(onLead func()) {
	if n.onLead = onLead; !n.Grouped() {
		n.run(func() { _ = n.mu.raft.Campaign() })
	}
}

func (n *Node) Tick() {
	if n.Grouped() {
		n.run(n.tick)
	}
}

func (n *Node) Flush() { n.flush() }

func asked(requests chan struct{}) bool {
	select {
	case <-requests:
		return true
	default:
		return false
	}
}

func (n *Node) DriveIfAsked() {
	if asked(n.driveSoon) {
		n.drive()
	}
}

// SyncIfAsked returns what ends the fsync that it has begun, or nil.
func (n *Node) SyncIfAsked() func() {
	if !asked(n.syncSoon) {
		return nil
	}
	round := n.beginSync()
	return func() { n.finishSync(round) }
}

// HoldSyncs keeps the next fsync from ending until gate is closed. The node must be idle.
func (n *Node) HoldSyncs(gate <-chan struct{}) {
	round := n.beginSync()
	n.mu.Lock()
	defer n.mu.Unlock()
	asks := n.syncSoon
	n.syncSoon = nil
	go func() {
		<-gate
		n.run(func() { n.syncSoon = asks })
		n.finishSync(round)
		ask(asks)
	}()
}
