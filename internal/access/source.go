package access

import (
	"net/netip"
	"slices"

	"github.com/contrailmq/contrail/internal/control"
)

// AlikeFrom reports whether the same rules would hold for the caller if it came from another address.
func (c *Caller) AlikeFrom(other netip.Addr) bool {
	a, err := c.current()
	if a == nil || a.Admin {
		return err == nil
	}
	return !slices.ContainsFunc(a.Rules, func(r control.Rule) bool {
		holds := func(from netip.Addr) bool {
			return slices.ContainsFunc(r.Sources, func(p netip.Prefix) bool { return p.Contains(from) })
		}
		return holds(c.from) != holds(other.Unmap().WithZone(""))
	})
}
