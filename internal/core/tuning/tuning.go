// Package tuning is a running broker's settings: what tools may read of them, and the few that
// may change without a restart.
//
// A change is logged, so it outlives a restart and reaches every replica. It holds until the
// configured value of its key is edited: whichever was changed last counts.
package tuning

import (
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/contrailmq/contrail/internal/config"
	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/fault"
)

// changeable lists the keys that can be set at run time. None names a path, an address or a program.
var changeable = map[string]func(to, from *config.Settings){
	"brokerPermission":           func(to, from *config.Settings) { to.Permission = from.Permission },
	"maxMessageSize":             func(to, from *config.Settings) { to.MaxMessageBytes = from.MaxMessageBytes },
	"fileReservedTime":           func(to, from *config.Settings) { to.RetainFor = from.RetainFor },
	"deleteWhen":                 func(to, from *config.Settings) { to.DeleteHours = from.DeleteHours },
	"diskMaxUsedSpaceRatio":      func(to, from *config.Settings) { to.DiskCleanPercent = from.DiskCleanPercent },
	"diskSpaceWarningLevelRatio": func(to, from *config.Settings) { to.DiskRefusePercent = from.DiskRefusePercent },
	"transactionCheckInterval":   func(to, from *config.Settings) { to.CheckInterval = from.CheckInterval },
	"transactionCheckMax":        func(to, from *config.Settings) { to.MaxChecks = from.MaxChecks },
}

// Changeable returns the keys that can be set at run time, sorted.
func Changeable() []string { return slices.Sorted(maps.Keys(changeable)) }

// State is where logged changes are read.
type State interface{ Tuned() control.Tune }

// Log takes changes.
type Log interface {
	Record(...control.Record) error
}

// Live is the present settings. It is safe for concurrent use.
type Live struct {
	configured config.Settings
	state      State
	log        Log
	logger     *slog.Logger
	now        atomic.Pointer[config.Settings]

	mu        sync.Mutex // one reload at a time; never held across a proposal
	followers []func(*config.Settings)
}

// New returns the settings as configured, with the changes that the state has.
func New(configured config.Settings, state State, log Log, logger *slog.Logger) *Live {
	l := &Live{configured: configured, state: state, log: log, logger: logger}
	l.Reload()
	return l
}

// Now returns the settings, which must not be changed.
func (l *Live) Now() *config.Settings { return l.now.Load() }

// Follow calls follow now, and after each change.
func (l *Live) Follow(follow func(*config.Settings)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.followers = append(l.followers, follow)
	follow(l.Now())
}

// Reload puts the logged changes into effect.
func (l *Live) Reload() {
	l.mu.Lock()
	defer l.mu.Unlock()
	next, configured := l.configured, show(&l.configured)
	for key, tuned := range l.state.Tuned() {
		if tuned.Over == configured[key] {
			_ = set(&next, key, tuned.Value) // It was checked when it was logged.
		}
	}
	l.now.Store(&next)
	for _, follow := range l.followers {
		follow(&next)
	}
}

// Review says which changes are in effect, and undoes for good those that an edit of the
// configuration has overruled. A new leader calls it.
func (l *Live) Review() error {
	configured, undone := show(&l.configured), control.Tune{}
	for key, tuned := range l.state.Tuned() {
		if tuned.Over == configured[key] {
			l.logger.Info("a setting that was changed at run time overrules the configured one", "key", key, "value", tuned.Value, "configured", tuned.Over)
		} else {
			l.logger.Info("a setting that was changed at run time has been configured anew", "key", key, "was", tuned.Value, "value", configured[key])
			undone[key] = control.Tuned{}
		}
	}
	if len(undone) == 0 {
		return nil
	}
	return l.log.Record(&undone)
}

// Change sets all of some keys, or none.
func (l *Live) Change(values map[string]string) error {
	if len(values) == 0 {
		return fault.Invalid.Errorf("no setting was given; write each as key=value")
	}
	next, configured, keys, changes := l.configured, show(&l.configured), Changeable(), control.Tune{}
	for given, value := range values {
		i := slices.IndexFunc(keys, func(known string) bool { return strings.EqualFold(known, given) })
		if i < 0 {
			return fault.Forbidden.Errorf("%.60q cannot be set on a running broker; change broker.conf and restart, or set one of %s", given, strings.Join(keys, ", "))
		}
		key := keys[i]
		if err := set(&next, key, value); err != nil {
			return err
		}
		if changes[key] = (control.Tuned{}); show(&next)[key] != configured[key] {
			changes[key] = control.Tuned{Value: strings.TrimSpace(value), Over: configured[key]}
		}
	}
	if err := l.log.Record(&changes); err != nil {
		return err
	}
	l.Reload()
	l.logger.Info("settings were changed", "settings", values)
	return nil
}

func set(s *config.Settings, key, value string) error {
	parsed, _, err := config.Load("", []string{key + "=" + value})
	if err != nil {
		return fault.Invalid.Errorf("%s", strings.TrimPrefix(err.Error(), "--set "))
	}
	if take := changeable[key]; take != nil {
		take(s, &parsed)
	}
	return nil
}

// Shown returns the settings that tools may see, in Apache's units. It is a list of what is
// harmless, so that no new secret or path can slip into it.
func (l *Live) Shown() map[string]string { return show(l.Now()) }

func show(s *config.Settings) map[string]string {
	flush := "ASYNC_FLUSH"
	if s.SyncFlush {
		flush = "SYNC_FLUSH"
	}
	var hours, levels []string
	for hour, on := range s.DeleteHours {
		if on {
			hours = append(hours, fmt.Sprintf("%02d", hour))
		}
	}
	for _, delay := range s.DelayLevels {
		levels = append(levels, inLargestUnit(delay.Milliseconds()))
	}
	shown := make(map[string]string)
	for key, value := range map[string]any{
		"brokerClusterName": s.Cluster, "brokerName": s.BrokerName, "listenPort": s.BrokerPort, "brokerPermission": s.Permission,
		"brokerRole": s.Role, "brokerId": s.Role.Slave,
		"flushDiskType": flush, "flushIntervalCommitLog": s.FlushInterval.Milliseconds(),
		"mappedFileSizeCommitLog": s.SegmentBytes, "maxMessageSize": s.MaxMessageBytes,
		"messageIndexEnable": s.Indexes, "indexRocksDBEnable": s.OrderedIndex, "maxHashSlotNum": s.IndexSlots, "maxIndexNum": s.IndexEntries,
		"fileReservedTime": s.RetainFor.Hours(), "deleteWhen": strings.Join(hours, ";"), "logRetentionBytes": s.RetainBytes,
		"cleanResourceInterval": s.RetentionInterval.Milliseconds(),
		"diskMaxUsedSpaceRatio": s.DiskCleanPercent, "diskSpaceWarningLevelRatio": s.DiskRefusePercent,
		"autoCreateTopicEnable": s.AutoCreateTopics, "autoCreateSubscriptionGroup": s.AutoCreateGroups, "defaultTopicQueueNums": s.DefaultQueues,
		"enablePropertyFilter": s.SQLFilters, "traceTopicEnable": s.Traces,
		"messageDelayLevel": strings.Join(levels, " "), "timerMaxDelaySec": int64(s.MaxDelay.Seconds()), "recallMessageEnable": s.Recalls,
		"transactionTimeOut": s.FirstCheck.Milliseconds(), "transactionCheckInterval": s.CheckInterval.Milliseconds(), "transactionCheckMax": s.MaxChecks,
	} {
		shown[key] = fmt.Sprint(value)
	}
	return shown
}

func inLargestUnit(millis int64) string {
	for i, unit := range [...]int64{86_400_000, 3_600_000, 60_000, 1000} {
		if millis%unit == 0 {
			return fmt.Sprintf("%d%c", millis/unit, "dhms"[i])
		}
	}
	return fmt.Sprintf("%dms", millis)
}
