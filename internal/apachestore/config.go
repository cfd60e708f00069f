package apachestore

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
)

// Config is what a broker saves beside its log. After a kill it may be some seconds old.
type Config struct {
	Topics map[string]protocol.TopicConfig
	Groups map[string]protocol.GroupSettings
	// Offsets are the next that each group wants, by queue id.
	Offsets map[Subscription]map[int32]message.QueueOffset
	// Forbidden counts the groups that are barred from some topic.
	Forbidden int
	// DelayOffsets are the next to release in each queue of [ScheduleTopic], by its level.
	DelayOffsets map[int32]message.QueueOffset
	// The timer wheel has dealt with what is due before TimerMillis, among the messages before TimerOffset.
	TimerMillis int64
	TimerOffset message.QueueOffset
	// QueuedMillis is the store time up to which the consume queues are on disk.
	QueuedMillis int64
	// Fallbacks are the backup files that were read in place of others.
	Fallbacks []string
	// StaleTopics says that Topics is from such a file, and so may lack the newest.
	StaleTopics bool
	// NoOffsets says that there is no table of offsets, not even an empty one.
	NoOffsets bool
}

// Subscription is a group in a topic.
type Subscription struct{ Topic, Group string }

type (
	topicsFile struct {
		Topics map[string]protocol.TopicConfig `json:"topicConfigTable"`
	}
	groupsFile struct {
		Groups    map[string]protocol.GroupSettings `json:"subscriptionGroupTable"`
		Forbidden map[string]map[string]int         `json:"forbiddenTable"`
	}
	offsetsFile struct {
		Offsets map[string]map[int32]message.QueueOffset `json:"offsetTable"`
	}
	delaysFile struct {
		Offsets map[int32]message.QueueOffset `json:"offsetTable"`
	}
	mappingsFile struct {
		Topics map[string]json.RawMessage `json:"topicQueueMappingInfoMap"`
	}
)

func readConfig(dir string) (c Config, err error) {
	path := func(name string) string { return filepath.Join(dir, configDir, name) }
	topics, topicsErr := readJSON[topicsFile](&c, path("topics.json"))
	c.StaleTopics = len(c.Fallbacks) > 0
	groups, groupsErr := readJSON[groupsFile](&c, path("subscriptionGroup.json"))
	offsets, offsetsErr := readJSON[offsetsFile](&c, path("consumerOffset.json"))
	delays, delaysErr := readJSON[delaysFile](&c, path("delayOffset.json"))
	mappings, mappingsErr := readJSON[mappingsFile](&c, path("topicQueueMapping.json"))
	timers, timersErr := readNumbers(path("timercheck"))
	times, timesErr := readNumbers(filepath.Join(dir, "checkpoint"))
	switch err := errors.Join(topicsErr, groupsErr, offsetsErr, delaysErr, mappingsErr, timersErr, timesErr); {
	case err != nil:
		return c, err
	case topics.Topics == nil:
		return c, notAStore(dir)
	case len(mappings.Topics) > 0:
		return c, &LayoutError{"static topics", path("topicQueueMapping.json")}
	}
	c.Topics, c.Groups, c.DelayOffsets, c.NoOffsets = topics.Topics, groups.Groups, delays.Offsets, offsets.Offsets == nil
	c.TimerMillis, c.TimerOffset, c.QueuedMillis = timers[0], message.QueueOffset(timers[2]), times[1]
	c.Offsets = make(map[Subscription]map[int32]message.QueueOffset, len(offsets.Offsets))
	for key, queues := range offsets.Offsets {
		topic, group, _ := strings.Cut(key, "@")
		c.Offsets[Subscription{topic, group}] = queues
	}
	for _, barred := range groups.Forbidden {
		c.Forbidden += min(len(barred), 1)
	}
	return c, nil
}

func notAStore(dir string) error {
	for _, near := range []string{filepath.Join(dir, "store"), filepath.Join(dir, "..")} {
		if exists(filepath.Join(near, configDir, "topics.json")) {
			return fmt.Errorf("%s is not a store of Apache RocketMQ's; did you mean %s?", dir, near)
		}
	}
	return fmt.Errorf("%s has no config/topics.json with topics in it, so it is not a whole store of Apache RocketMQ's; give the broker's storePathRootDir", dir)
}

// readJSON falls back on the backup if a crash has spoilt the file, and notes that in c. Without both, the result is zero.
func readJSON[T any](c *Config, path string) (v T, err error) {
	for _, name := range []string{path, path + ".bak"} {
		data, readErr := os.ReadFile(name)
		if errors.Is(readErr, fs.ErrNotExist) {
			continue
		}
		if readErr != nil {
			return v, readErr
		}
		parsed, parseErr := parseJSON[T](data)
		if parseErr == nil {
			if name != path {
				c.Fallbacks = append(c.Fallbacks, name)
			}
			return parsed, nil
		}
		// Apache's parser takes comments, stray commas and more, so it may have run on this file and not on the older one.
		if name == path && !isCutShort(data) {
			return v, fmt.Errorf("%s cannot be read (%w); make it plain JSON, or move it away to have the older %s.bak read", name, parseErr, filepath.Base(name))
		}
		if err == nil {
			err = fmt.Errorf("%s cannot be read (%w), and has no usable backup beside it; restore or mend it", name, parseErr)
		}
	}
	return v, err
}

// isCutShort reports whether a file is what an interrupted write leaves: zeros, or braces that stay open.
func isCutShort(data []byte) bool {
	opened := bytes.Count(data, []byte("{"))
	return opened == 0 || opened > bytes.Count(data, []byte("}")) || bytes.Contains(data, make([]byte, 4))
}

func parseJSON[T any](data []byte) (v T, err error) {
	err = protocol.Unmarshal(bytes.TrimPrefix(data, []byte("\uFEFF")), &v)
	return v, err
}

// readNumbers returns the first numbers of a checkpoint file. Those that it lacks are 0.
func readNumbers(path string) (numbers [3]int64, err error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	for i := 0; i < len(numbers) && len(data) >= 8*(i+1); i++ {
		numbers[i] = int64(binary.BigEndian.Uint64(data[8*i:]))
	}
	return numbers, err
}
