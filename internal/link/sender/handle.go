package sender

import (
	"encoding/base64"
	"fmt"
	"strings"

	"github.com/contrailmq/contrail/internal/message"
)

// Handle is what a recall handle says of its message.
type Handle struct{ Topic, Broker, UniqueKey string }

// ParseHandle reads the base64 of "v1 topic broker time key".
func ParseHandle(encoded string) (Handle, error) {
	text, err := base64.RawURLEncoding.DecodeString(strings.TrimRight(encoded, "="))
	if parts := strings.SplitN(string(text), " ", 5); err == nil && len(parts) == 5 && parts[0] == "v1" && message.CheckTopic(parts[1]) == nil {
		return Handle{parts[1], parts[2], parts[4]}, nil
	}
	return Handle{}, fmt.Errorf("%.60q is not a recall handle; use the one in the receipt of a send with Delay or DeliverAt", encoded)
}
