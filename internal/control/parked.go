package control

import "github.com/contrailmq/contrail/internal/message"

// Status is how far a parked message has got. A parked message is in the log and in no queue; it
// reaches consumers as a copy.
type Status uint8

// The statuses. The first three are pending, and the others final.
const (
	// Scheduled waits for its time: a delay, a timer or a retry.
	Scheduled Status = 1
	// Uncommitted is a half message that waits for its producer's verdict.
	Uncommitted Status = 2
	// Unresolved is a half message that has run out of checks.
	Unresolved Status = 3
	Released   Status = 4
	Recalled   Status = 5
	Committed  Status = 6
	RolledBack Status = 7
)

// Pending reports whether the message may yet be delivered.
func (s Status) Pending() bool { return s <= Unresolved }

// Timed reports whether something is to happen when the message is due.
func (s Status) Timed() bool { return s <= Uncommitted }

// Parked is all that is known of a parked message beside its record.
type Parked struct {
	Position message.Position
	// Size is the record's.
	Size   int32
	Status Status
	// DueMillis is when it is or was to be released, or its producer asked.
	DueMillis int64
	// Checks counts the check-backs that reached a producer.
	Checks int32
	// SettledMillis is when its status became final, and Copy the record that then took its place.
	SettledMillis int64
	Copy          message.Position
	// ContradictedMillis is when the opposite verdict first came, too late.
	ContradictedMillis int64
	// ByOperator says that it was not the producer who settled it.
	ByOperator bool
}

// operatorBit stands for ByOperator in a packed status.
const operatorBit = 64

// AppendTo appends p's fields, in the order of their declaration, as unsigned varints.
func (p *Parked) AppendTo(dst []byte) []byte {
	status := int64(p.Status)
	if p.ByOperator {
		status |= operatorBit
	}
	return appendNumbers(dst, int64(p.Position), int64(p.Size), status, p.DueMillis, int64(p.Checks), p.SettledMillis, int64(p.Copy), p.ContradictedMillis)
}

// ParseParked reads what [Parked.AppendTo] wrote.
func ParseParked(b []byte) (Parked, error) {
	u := unpacker{rest: b}
	p := u.parked()
	return p, u.err
}

func (u *unpacker) parked() Parked {
	p := Parked{
		message.Position(u.number()), int32(u.number()), Status(u.number()), int64(u.number()),
		int32(u.number()), int64(u.number()), message.Position(u.number()), int64(u.number()), false,
	}
	p.Status, p.ByOperator = p.Status&^operatorBit, p.Status&operatorBit != 0
	return p
}

// Step parks a message, or takes it further. It holds the whole outcome, so applying it reads nothing.
type Step struct {
	Parked
	// WasDueMillis is the due time that no longer holds, or 0.
	WasDueMillis int64
}

// Next returns a step that changes nothing yet.
func (p *Parked) Next() Step {
	if p.Status.Timed() {
		return Step{*p, p.DueMillis}
	}
	return Step{Parked: *p}
}

// Steps is the steps of one batch, whose records it follows. Each is packed as its [Parked], then
// the old due time.
type Steps []Step

// Type implements [Record].
func (*Steps) Type() Type { return typeSteps }

func (s *Steps) pack(dst []byte) []byte {
	for i := range *s {
		step := &(*s)[i]
		dst = appendNumbers(step.AppendTo(dst), step.WasDueMillis)
	}
	return dst
}

func (s *Steps) unpack(payload []byte) error {
	u := unpacker{rest: payload}
	for len(u.rest) > 0 {
		*s = append(*s, Step{u.parked(), int64(u.number())})
	}
	return u.err
}

// Keep moves the pending messages before a position into the state store, so that they outlive
// the log. A [Trim] implies it; it lets the move be made in bounded steps.
type Keep struct {
	Before message.Position `json:"before"`
}

// Type implements [Record].
func (*Keep) Type() Type { return typeKeep }
