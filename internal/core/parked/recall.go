package parked

import (
	"cmp"
	"encoding/base64"
	"errors"
	"math"
	"strconv"
	"strings"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/fault"
	"github.com/contrailmq/contrail/internal/keyindex"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/store"
)

// handle names a timer. It has Apache's form, since Java clients read the broker's name from it.
type handle struct {
	topic, broker string
	dueMillis     int64
	uniqueKey     string
}

// AppendHandle appends the handle by which a timer can be recalled.
func (s *Service) AppendHandle(dst []byte, topic string, dueMillis int64, uniqueKey []byte) []byte {
	var room [256]byte
	text := append(append(append(append(room[:0], "v1 "...), topic...), ' '), s.cfg.BrokerName...)
	text = append(append(strconv.AppendInt(append(text, ' '), dueMillis, 10), ' '), uniqueKey...)
	return base64.URLEncoding.AppendEncode(dst, text)
}

func parseHandle(encoded string) (handle, error) {
	text, err := base64.RawURLEncoding.DecodeString(strings.TrimRight(strings.TrimSpace(encoded), "="))
	if parts := strings.SplitN(string(text), " ", 5); err == nil && len(parts) == 5 && parts[0] == "v1" {
		if due, err := strconv.ParseInt(parts[3], 10, 64); err == nil {
			return handle{parts[1], parts[2], due, parts[4]}, nil
		}
	}
	return handle{}, fault.Impossible.Errorf("%.60q is not a recall handle; use the one in the result of the send", encoded)
}

// Recall cancels a pending timer, and returns its unique key. Success means that it will never be
// delivered. A recall may be repeated.
func (s *Service) Recall(topic, encodedHandle string) (string, error) {
	if !s.cfg.Recalls {
		return "", fault.Forbidden.Errorf("recallMessageEnable is off on this broker")
	}
	h, err := parseHandle(encodedHandle)
	if err != nil {
		return "", err
	}
	if h.topic != topic || h.broker != s.cfg.BrokerName {
		return "", fault.Impossible.Errorf("the handle is for the topic %.127q on %.127s, and this is %.127q on %s", h.topic, h.broker, topic, s.cfg.BrokerName)
	}
	// A producer's retry may have stored the timer more than once.
	var candidates []message.Position
	s.cfg.Log.AwaitAcknowledged()
	err = s.cfg.Store.SearchIndex(keyindex.Query{Key: h.uniqueKey, UntilMillis: math.MaxInt64},
		func(c keyindex.Candidate) bool {
			candidates = append(candidates, c.Position)
			return true
		})
	moves, found := s.NewMoves(), false
	for _, position := range candidates {
		isIt, stepErr := moves.recall(&h, position)
		found, err = found || isIt, cmp.Or(err, moves.commit(), stepErr)
	}
	if err == nil && !found {
		err = fault.Impossible.Errorf("no pending message has that handle; it may have been delivered and have expired")
	}
	return h.uniqueKey, err
}

// recall reports whether the message at a position is the handle's.
func (m *Moves) recall(h *handle, position message.Position) (bool, error) {
	m.claim(position)
	p, ok, err := m.service.lot.Get(position)
	if !ok || p.DueMillis != h.dueMillis && !m.service.cfg.Store.Imported(position) {
		return false, err
	}
	r, err := m.read(&p)
	if errors.Is(err, store.ErrExpired) {
		return false, nil
	}
	if err != nil || string(r.Topic()) != h.topic || string(r.Properties().Get(message.PropertyUniqueKey)) != h.uniqueKey {
		return false, err
	}
	// Apache's handle has a time just after the step of its wheel, which it notes in the message.
	if p.DueMillis != h.dueMillis && string(r.Properties().Get(message.PropertyReleasedFor)) != strconv.FormatInt(h.dueMillis-1, 10) {
		return false, nil
	}
	switch step := p.Next(); p.Status {
	case control.Scheduled:
		step.Status = control.Recalled
		m.add(step)
	case control.Released:
		return true, fault.Impossible.Errorf("the message %s has already been delivered", h.uniqueKey)
	case control.Recalled:
	default:
		return false, nil
	}
	return true, nil
}

// BrokerOfHandle returns the name of the broker that gave out a recall handle, or "" if it is none.
func BrokerOfHandle(encoded string) string {
	h, _ := parseHandle(encoded)
	return h.broker
}
