package stats

import (
	"sync"
	"sync/atomic"
)

// family is a bounded set of series. Finding one takes no lock.
type family[K comparable, V any] struct {
	limit  int64
	count  atomic.Int64
	series sync.Map // of K to *V; the zero key takes what is beyond the limit
}

func (f *family[K, V]) full() bool { return f.count.Load() >= f.limit }

func (f *family[K, V]) find(key K) *V {
	found, _ := f.series.Load(key)
	series, _ := found.(*V)
	return series
}

func (f *family[K, V]) get(key K) *V {
	series := f.find(key)
	if series == nil && f.full() {
		key = *new(K)
		series = f.find(key)
	}
	if series != nil {
		return series
	}
	stored, known := f.series.LoadOrStore(key, new(V))
	if !known {
		f.count.Add(1)
	}
	return stored.(*V)
}

func (f *family[K, V]) drop(key K) {
	if _, known := f.series.LoadAndDelete(key); known {
		f.count.Add(-1)
	}
}

func (f *family[K, V]) all(yield func(K, *V) bool) {
	f.series.Range(func(key, series any) bool { return yield(key.(K), series.(*V)) })
}
