package commitlog

import "github.com/contrailmq/contrail/internal/message"

// Synced returns how far the log is known to be durable.
func (l *Log) Synced() message.Position { return l.meta.current().Synced }
