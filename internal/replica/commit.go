package replica

// Commit is Submit that waits until the proposal is applied, with all sequenced before it.
func (n *Node) Commit(fill func(*Batch)) error {
	done := make(outcome, 1)
	n.Submit(done, Applied, fill)
	return <-done
}
