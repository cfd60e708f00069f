package member

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
)

// troubles are the things that are failing. Each is logged when it begins and when it ends.
type troubles struct {
	log *slog.Logger

	mu      sync.Mutex
	present map[activity]error
}

// activity reads as a verb and its object, which is comparable.
type activity struct {
	verb   string
	object any
}

func (a activity) String() string { return fmt.Sprint(a.verb, " ", a.object) }

// note takes the outcome of an activity, and reports whether it succeeded.
func (t *troubles) note(verb string, object any, err error) bool {
	a := activity{verb, object}
	t.mu.Lock()
	_, known := t.present[a]
	if delete(t.present, a); err != nil {
		if t.present == nil {
			t.present = make(map[activity]error)
		}
		t.present[a] = err
	}
	t.mu.Unlock()
	if err != nil && !known {
		t.log.Warn("the consumer is held up, and keeps trying", "at", a.String(), "error", err)
	} else if err == nil && known {
		t.log.Info("the consumer has recovered", "at", a.String())
	}
	return err == nil
}

// forget drops the troubles with something that no longer matters.
func (t *troubles) forget(object any) {
	t.mu.Lock()
	defer t.mu.Unlock()
	maps.DeleteFunc(t.present, func(a activity, _ error) bool { return a.object == object })
}

func (t *troubles) err() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	var errs []error
	for a, err := range t.present {
		errs = append(errs, fmt.Errorf("%v: %w", a, err))
	}
	slices.SortFunc(errs, func(a, b error) int { return strings.Compare(a.Error(), b.Error()) })
	return errors.Join(errs...)
}
