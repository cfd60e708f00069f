package grpcfront

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"
	"google.golang.org/grpc"

	"github.com/contrailmq/contrail/internal/budget"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/rpc"
)

// fill takes all of a pool, until the hold is released.
func fill(t *testing.T, pool *budget.Pool) *budget.Hold {
	others := pool.Hold(nil)
	others.Set(int(pool.Figures().Limit))
	t.Cleanup(others.Release)
	return others
}

func (u *user) failsWith(cause string, req any) {
	u.t.Helper()
	if err := u.conn.Invoke(u.context(), fullName("SendMessage"), req, new(rpc.SendMessageResponse)); !strings.Contains(fmt.Sprint(err), cause) {
		u.t.Errorf("got %v, want %q", err, cause)
	}
}

func (r *rig) holdsNothing() {
	r.t.Helper()
	pass(0)
	for name, pool := range r.memory.All() {
		expect(r.t, "the bytes of "+name, pool.Figures().Used, 0)
	}
}

func TestARequestOfTooManyFieldsIsNotDecoded(t *testing.T) {
	bubble(t, func(_ *testing.T, r *rig) {
		r.wants(r.trySend(make([]*rpc.Message, maxFields)...).Status, rpc.Code_ILLEGAL_TOPIC, "")
		r.failsWith("more than 200000 fields", &rpc.SendMessageRequest{Messages: make([]*rpc.Message, maxFields+1)})
		r.holdsNothing()
	})
}

func TestARequestWaitsForRoomAndIsRefusedWithoutIt(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		others, large := fill(t, r.memory.Requests), strings.Repeat("x", 2<<20)
		r.failsWith(budget.ErrFull.Error(), &rpc.SendMessageRequest{Messages: []*rpc.Message{draft(large)}})
		time.AfterFunc(time.Second, others.Release)
		r.send(large)
		r.holdsNothing()
	})
}

func TestExpandingABodyNeedsRoom(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		var packed bytes.Buffer
		w := gzip.NewWriter(&packed)
		_, _ = w.Write(make([]byte, 1<<20))
		check(t, w.Close())
		others, m := fill(t, r.memory.Requests), draft(packed.String(), func(m *rpc.Message) { m.SystemProperties.BodyEncoding = rpc.Encoding_GZIP })
		others.Set(40 << 20)
		r.wants(r.trySend(m).Status, rpc.Code_TOO_MANY_REQUESTS, "not expanded")
		others.Release()
		r.ok(r.trySend(m).Status)
		r.holdsNothing()
	})
}

func TestOpenCallsAreBoundedButEachConnectionHasSome(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		fill(t, r.memory.Waits)
		for range 4 {
			_, err := r.conn.NewStream(r.context(), &grpc.StreamDesc{ClientStreams: true}, fullName("SendMessage"))
			check(t, err)
		}
		pass(0)
		r.failsWith("can open no more calls", &rpc.SendMessageRequest{})
		r.dial(t, "another").send("a")
	})
}

func TestAReceiveWithoutRoomLeasesNothing(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.send("a")
		others := fill(t, r.memory.Replies)
		status, _ := r.tryReceive(r.context(), asking())
		r.wants(status, rpc.Code_TOO_MANY_REQUESTS, budget.ErrFull.Error())
		others.Release()
		expect(t, "the attempt", r.receives("a")[0].SystemProperties.GetDeliveryAttempt(), 1)
		r.holdsNothing()
	})
}

func TestAClientThatDoesNotReadIsCutOffAndItsMessagesComeBack(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.send("a")
		r.receives("a")
		r.storeZeros(3 << 20)
		r.stuckReceive(t)
		expect(t, "the MiB that it holds", r.memory.Replies.Figures().Used>>20, 6)
		other := r.memory.Replies.Hold(nil)
		check(t, other.Await(t.Context(), 1<<30))
		other.Release()
		expect(t, "the body that comes back", len(r.receive()[0].Body), 3<<20)
		r.holdsNothing()
	})
}

// slowLink takes 640 KiB a second at most.
type slowLink struct{ net.Conn }

func (l slowLink) Read(p []byte) (int, error) {
	n, err := l.Conn.Read(p)
	time.Sleep(time.Duration(n) * time.Second / (640 << 10))
	return n, err
}

func TestASlowClientGetsALargeMessageThoughOthersNeedTheMemory(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.send(strings.Repeat("x", 3<<20))
		slow := r.dial(t, "slow", grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
			conn, err := r.listener.DialContext(ctx)
			return slowLink{conn}, err
		}))
		others := r.memory.Replies.Hold(nil)
		time.AfterFunc(budget.Patience/2, func() { others.Set(int(r.memory.Replies.Figures().Limit)) })
		expect(t, "the body", len(slow.receive()[0].Body), 3<<20)
		expect(t, "the stalls", r.memory.Replies.Figures().Stalled, 0)
		others.Release()
		r.holdsNothing()
	})
}

func FuzzParseAuthorization(f *testing.F) {
	f.Add("MQv2-HMAC-SHA1 Credential=key/region/service, SignedHeaders=x-mq-date-time, Signature=0A1b")
	f.Fuzz(func(t *testing.T, header string) {
		if key, signature := parseAuthorization(header); !strings.Contains(header, key) || strings.ContainsAny(key, ",/") || 2*len(signature) > len(header) {
			t.Errorf("got %q and %x", key, signature)
		}
	})
}

func TestUnreadAnswersCountAndCostTheirConnection(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		empties := &rpc.SendMessageRequest{Messages: make([]*rpc.Message, maxBatch)} // Each is refused in an entry.
		r.trySend(empties.Messages...)
		r.holdsNothing()
		stuck := r.dial(t, "stuck", grpc.WithStaticStreamWindowSize(64<<10))
		for range 20 {
			stream, err := stuck.conn.NewStream(stuck.context(), &grpc.StreamDesc{}, fullName("SendMessage"))
			check(t, err)
			check(t, stream.SendMsg(empties))
		}
		pass(0)
		other := r.memory.Replies.Hold(nil)
		other.Set(30 << 20)
		stuck.failsWith("answers that it has not read", empties)
		r.send("a")
		check(t, other.Await(t.Context(), 1<<30))
		other.Release()
		r.holdsNothing()
	})
}

func TestASmallRequestNeedsNoRoom(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		fill(t, r.memory.Requests)
		r.send(strings.Repeat("x", 3<<10))
	})
}

func TestARequestThatStallsIsRefusedAndNotCarriedOut(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.send("a")
		// It never says that it has no more.
		stream, err := r.conn.NewStream(r.context(), &grpc.StreamDesc{ClientStreams: true}, fullName("SendMessage"))
		check(t, err)
		check(t, stream.SendMsg(&rpc.SendMessageRequest{Messages: []*rpc.Message{draft(strings.Repeat("x", 1<<20))}}))
		pass(0)
		other := r.memory.Requests.Hold(nil)
		check(t, other.Await(t.Context(), 1<<30))
		other.Release()
		if err := stream.RecvMsg(new(rpc.SendMessageResponse)); !strings.Contains(fmt.Sprint(err), budget.ErrStalled.Error()) {
			t.Errorf("got %v", err)
		}
		r.receives("a")
		r.holdsNothing()
	})
}

func TestAReceiveWaitsForRoomOnceWhateverItsQueues(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		for range 4 {
			r.send("a")
		}
		for _, want := range []string{"a a a a", "a#2 a#2 a#2 a#2"} {
			others, began := fill(t, r.memory.Replies), time.Now()
			status, _ := r.tryReceive(r.context(), asking())
			r.wants(status, rpc.Code_TOO_MANY_REQUESTS, budget.ErrFull.Error())
			expect(t, "the wait", time.Since(began), budget.WaitLimit)
			others.Release()
			r.receives(want)
			pass(minInvisible)
		}
	})
}

func TestAReceiveGoesWithTheMessagesThatItHasRoomFor(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		for range 3 {
			r.send(strings.Repeat("x", 1<<20))
		}
		fill(t, r.memory.Replies).Set(31 << 20)
		began := time.Now()
		expect(t, "the messages", len(r.receive()), 2)
		expect(t, "the wait", time.Since(began), 0)
	})
}

func TestAUsualCompressedBodyNeedsNoEmptyPool(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.storeZeros(1 << 20)
		fill(t, r.memory.Replies).Set(20 << 20)
		expect(t, "the body", len(r.receive()[0].Body), 1<<20)
	})
}

func (r *rig) storeZeros(size int) {
	var packed bytes.Buffer
	w := zlib.NewWriter(&packed)
	_, _ = w.Write(make([]byte, size))
	check(r.t, w.Close())
	r.store(message.Message{SysFlag: message.FlagCompressed, Body: packed.Bytes()})
}

// stuckReceive returns a client that has asked for messages, and takes only 64 KiB of them.
func (r *rig) stuckReceive(t *testing.T) *user {
	stuck := r.dial(t, "stuck", grpc.WithStaticStreamWindowSize(64<<10))
	stream, err := stuck.conn.NewStream(stuck.context(), &grpc.StreamDesc{ServerStreams: true}, fullName("ReceiveMessage"))
	check(t, err)
	check(t, stream.SendMsg(asking()))
	pass(2 * budget.Patience)
	return stuck
}

func TestWhatASmallReceiveLeavesQueuedCountsUntilItsClientHasGone(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		for range 10 {
			r.send(strings.Repeat("x", 10<<10))
		}
		stuck := r.stuckReceive(t)
		if used := r.memory.Replies.Figures().Used; used < 36<<10 {
			t.Errorf("%d bytes count", used)
		}
		check(t, stuck.conn.Close())
		// A collection takes none of the bubble's time, so it is the tries that are bounded.
		for tries := 0; tries < 1000 && r.memory.Replies.Figures().Used > 0; tries++ {
			pass(0)
			runtime.GC()
		}
		r.holdsNothing()
	})
}
