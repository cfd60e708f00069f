package parked

// BrokerOfHandle returns the name of the broker that gave out a recall handle, or "" if it is none.
func BrokerOfHandle(encoded string) string {
	h, _ := parseHandle(encoded)
	return h.broker
}
