package commitlog

// NoteCommit stores the commit index as far as the log is synced. A sync does so only along with
// new frames, and so leaves out the last ones, whose commit comes later.
func (l *Log) NoteCommit() error {
	l.syncMu.Lock()
	defer l.syncMu.Unlock()
	if err := l.failure(); err != nil || l.Vote().Commit >= min(Index(l.meta.commit.Load()), l.synced.Index) {
		return err
	}
	if err := l.meta.setSynced(l.synced); err != nil {
		return l.fail(err)
	}
	return nil
}

// InheritExposure leaves the mark of an unclean run, for a log that takes over from another whose
// end it may lack; see [Log.Exposed].
func (l *Log) InheritExposure() error {
	l.meta.mu.Lock()
	l.meta.mu.inherited = true
	l.meta.mu.Unlock()
	return l.SetExposed(true)
}
