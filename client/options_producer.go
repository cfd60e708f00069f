package client

import (
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/contrailmq/contrail/internal/link/sender"
	"github.com/contrailmq/contrail/internal/message"
)

const (
	defaultProducerGroup = "CONTRAIL_PRODUCER"
	maxBufferedMessages  = 1_000_000
)

type producerSettings struct {
	group                    string
	attempts                 int
	timeout                  time.Duration
	noDuplicates             bool
	bufferCount, bufferBytes int
	codec                    sender.Codec
	compressFrom             int
	selector                 func(Message, []Queue) int
	checker                  Checker
}

func defaultProducerSettings() producerSettings {
	return producerSettings{
		group: defaultProducerGroup, attempts: 3, timeout: 3 * time.Second,
		bufferCount: 10_000, bufferBytes: 64 << 20, codec: sender.Zlib, compressFrom: 4096,
	}
}

func producerOption(name string, apply func(*producerSettings) error) Option {
	return Option{name, producerRole, func(s *settings) error { return apply(&s.producer) }}
}

// ProducerGroup names a producer in traces and tools. Producers that share a group answer for each
// other's [Transactions].
func ProducerGroup(name string) Option {
	return producerOption("ProducerGroup", func(s *producerSettings) error {
		s.group = name
		return message.CheckGroup(name)
	})
}

// SendAttempts sets how often a send is tried. The default is 3.
func SendAttempts(n int) Option {
	return producerOption("SendAttempts", func(s *producerSettings) error { return setPositive(&s.attempts, n) })
}

// SendTimeout bounds all the attempts of a send together. The default is 3 s.
func SendTimeout(d time.Duration) Option {
	return producerOption("SendTimeout", func(s *producerSettings) error { return setPositive(&s.timeout, d) })
}

// NoDuplicates tries a send again only if it certainly stored nothing, and else returns
// [ErrUncertain]. By default it is tried again, which may store it twice under one unique key.
func NoDuplicates() Option {
	return producerOption("NoDuplicates", func(s *producerSettings) error {
		s.noDuplicates = true
		return nil
	})
}

// SendBuffer bounds what [Producer.SendAsync] holds. The default is 10,000 messages and 64 MiB, and
// the most is a million messages. An empty buffer takes a message of any size.
func SendBuffer(messages, bytes int) Option {
	return producerOption("SendBuffer", func(s *producerSettings) error {
		if messages > maxBufferedMessages {
			return fmt.Errorf("%d messages are over the limit of %d", messages, maxBufferedMessages)
		}
		return errors.Join(setPositive(&s.bufferCount, messages), setPositive(&s.bufferBytes, bytes))
	})
}

// A Codec is a way to compress bodies. This package reads them all.
type Codec uint8

// The codecs. Every client reads Zlib; the official Go client reads no other.
const (
	Uncompressed Codec = iota
	Zlib
	LZ4
	Zstd
)

// Compression compresses bodies of at least minBytes, unless that would not shrink them or they are
// in a batch. The default is [Zlib] from 4,096 bytes.
func Compression(codec Codec, minBytes int) Option {
	return producerOption("Compression", func(s *producerSettings) error {
		if codec > Zstd || minBytes < 0 {
			return fmt.Errorf("codec %d from %d bytes; give Uncompressed, Zlib, LZ4 or Zstd, and a size of 0 or more", codec, minBytes)
		}
		s.codec, s.compressFrom = [...]sender.Codec{LZ4: sender.LZ4, Zstd: sender.Zstd}[codec], minBytes
		if codec == Uncompressed {
			s.compressFrom = math.MaxInt
		}
		return nil
	})
}

// Selector chooses the queue of every message, or of a batch by its first, in place of turns and of
// the hash of [Message.ShardingKey]. It returns an index into queues, which are sorted by broker
// and id. A send that is tried again stays with that queue.
func Selector(choose func(m Message, queues []Queue) int) Option {
	return producerOption("Selector", func(s *producerSettings) error {
		if s.selector = choose; choose == nil {
			return errors.New("the function is nil")
		}
		return nil
	})
}

// Transactions allows [Producer.Begin], and needs [ProducerGroup]. From its start the producer
// keeps itself known to every broker, and gives check their questions about the group's transactions.
func Transactions(check Checker) Option {
	return producerOption("Transactions", func(s *producerSettings) error {
		if s.checker = check; check == nil {
			return errors.New("the checker is nil")
		}
		return nil
	})
}
