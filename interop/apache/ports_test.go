package apache

import "testing"

func TestTwoOffsetsShareNoPort(t *testing.T) {
	remainders := make(map[int]int)
	for _, port := range append(standardPorts[:], claimPort) {
		if other, ok := remainders[port%offsetStep]; ok {
			t.Errorf("port %d at one offset is port %d at another", port, other)
		}
		remainders[port%offsetStep] = port
	}
	offset, err := FreePortOffset()
	if err != nil || offset%offsetStep != 0 || canListen(claimPort+offset) {
		t.Errorf("the offset %d is off its step, or is not claimed (%v)", offset, err)
	}
}
