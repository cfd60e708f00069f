package control

// Import is where another broker's queues and groups stood when its store was imported. Its
// offsets are no commits, since nothing is known of how they came about.
type Import struct {
	// Ends are the next offsets of queues whose messages had all expired.
	Ends []Move `json:"ends,omitempty"`
	// Offsets are by group.
	Offsets map[string][]Move `json:"offsets,omitempty"`
}

// Type implements [Record].
func (*Import) Type() Type { return typeImport }
