package protocol

import "fmt"

const (
	// MaxValues bounds the JSON values of a request. Three bytes of text can take a hundred once
	// they are decoded. A heartbeat with the most subscriptions that a member may have has half as many.
	MaxValues = 250_000
	// bulky is the size from which requests take turns to be decoded.
	bulky = 32 << 10
)

// ErrTooManyValues refuses a request before it is decoded.
var ErrTooManyValues = fmt.Errorf("it has more than %d values; split it", MaxValues)

// decoding has the turns. They guard work that never blocks, and the memory of the whole process.
var decoding = make(chan struct{}, 2)

// UnmarshalRequest is [Unmarshal] for what a client has sent, with a bound on what that costs.
func UnmarshalRequest(data []byte, v any) error { return UnmarshalTable(data, v, len(data)) }

// CheckValues returns [ErrTooManyValues] if [UnmarshalRequest] would.
func CheckValues(data []byte) error {
	if countValues(data, len(data)) > MaxValues {
		return ErrTooManyValues
	}
	return nil
}

// UnmarshalTable is [UnmarshalRequest] for a type that has only fixed fields beyond some depth of
// nesting, so that the values there need not count.
func UnmarshalTable(data []byte, v any, depth int) error {
	if len(data) >= bulky {
		if countValues(data, depth) > MaxValues {
			return ErrTooManyValues
		}
		decoding <- struct{}{}
		defer func() { <-decoding }()
	}
	return Unmarshal(data, v)
}

// countValues returns at least how many members the lists and objects down to a depth have.
// It stops beyond [MaxValues].
func countValues(data []byte, depth int) (count int) {
	for i := 0; i < len(data) && count <= MaxValues; i++ {
		switch data[i] {
		case '"':
			i = endOfString(data, i) - 1
		case '}', ']':
			depth++
		case '{', '[':
			depth--
			fallthrough
		case ',':
			if depth >= 0 {
				count++
			}
		}
	}
	return count
}
