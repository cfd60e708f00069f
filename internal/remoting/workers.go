package remoting

import (
	"sync"
	"sync/atomic"
)

// idleWorkers is how many goroutines wait for work.
const idleWorkers = 32

// workers runs the requests that go beside their readers. It keeps some goroutines, because growing
// a new one's stack costs as much as a small query.
type workers struct {
	jobs    chan job // unbuffered: a send succeeds only if a worker is idle
	idle    atomic.Int32
	running sync.WaitGroup
	stop    func()
}

// job is work for which a slot of its connection has been taken.
type job struct {
	conn *Conn
	work func()
}

func newWorkers() *workers {
	w := &workers{jobs: make(chan job)}
	w.stop = sync.OnceFunc(func() {
		close(w.jobs)
		w.running.Wait()
	})
	return w
}

func (w *workers) start(j job) {
	select {
	case w.jobs <- j:
	default:
		w.running.Go(func() { w.serve(j) })
	}
}

func (w *workers) serve(j job) {
	for open := true; open; {
		j.conn.work(j.work)
		j.conn.working.Done()
		if j, open = (job{}), w.idle.Add(1) <= idleWorkers; open {
			j, open = <-w.jobs
		}
		w.idle.Add(-1)
	}
}
