package grpcfront

import (
	"context"
	"crypto/hmac"
	"crypto/sha1"
	"encoding/hex"
	"net"
	"net/netip"
	"slices"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"

	"github.com/contrailmq/contrail/internal/access"
	"github.com/contrailmq/contrail/internal/core/groups"
	"github.com/contrailmq/contrail/internal/rpc"
)

// call is one RPC, and who made it.
type call struct {
	context.Context
	clientID string
	from, to netip.AddrPort
	caller   *access.Caller
	// passed has the client's values of [passedHeaders], if a member has forwarded the call.
	passed []string
	// intake has the room of a unary call's request.
	intake *intake
}

func newCall(ctx context.Context) *call {
	c := &call{Context: ctx}
	p, ok := peer.FromContext(ctx)
	if !ok {
		return c
	}
	c.from, c.to = addrOf(p.Addr), addrOf(p.LocalAddr)
	if _, forwarded := p.Addr.(tunnelAddr); forwarded {
		values := append(metadata.ValueFromIncomingContext(ctx, behalfHeader), make([]string, 2+len(passedHeaders))...)
		c.from, _ = netip.ParseAddrPort(values[0]) // An unknown address matches no rule.
		c.to, _ = netip.ParseAddrPort(values[1])
		c.passed = values[2:]
	}
	return c
}

func (c *call) header(name string) string {
	if c.passed != nil {
		return c.passed[slices.Index(passedHeaders[:], name)]
	}
	if values := metadata.ValueFromIncomingContext(c, name); len(values) > 0 {
		return values[0]
	}
	return ""
}

// fromNode reports whether the official Node.js client made the call. It calls its language HTTP.
func (c *call) fromNode() bool {
	language := c.header(rpc.HeaderLanguage)
	return language == "HTTP" || strings.EqualFold(language, rpc.Language_NODE_JS.String())
}

func addrOf(a net.Addr) netip.AddrPort {
	tcp, ok := a.(*net.TCPAddr)
	if !ok {
		return netip.AddrPortFrom(netip.IPv4Unspecified(), 0)
	}
	addr := tcp.AddrPort()
	return netip.AddrPortFrom(addr.Addr().Unmap().WithZone(""), addr.Port())
}

// identify reads a call's headers, and refuses a caller who needs an account and has proved none.
func (s *Server) identify(ctx context.Context) (*call, error) {
	c := newCall(ctx)
	c.clientID = text(c.header(rpc.HeaderClientID))
	if err := groups.CheckClientID(c.clientID); err != nil {
		return c, refuse(rpc.Code_CLIENT_ID_REQUIRED, "the header %s: %w", rpc.HeaderClientID, err)
	}
	guard := s.services.Guard
	if c.caller = guard.Anonymous(c.from.Addr()); !guard.Enforcing() {
		return c, nil
	}
	if key, signature := parseAuthorization(c.header(rpc.HeaderAuthorization)); key != "" {
		signed := c.header(rpc.HeaderDateTime)
		caller, err := guard.Claim(key, c.from.Addr()).Prove(func(secret string) bool {
			mac := hmac.New(sha1.New, []byte(secret))
			mac.Write([]byte(signed))
			return signed != "" && hmac.Equal(mac.Sum(nil), signature)
		})
		if err != nil {
			return c, s.denied(c, err)
		}
		c.caller = caller
	}
	return c, s.denied(c, c.caller.CheckAccount())
}

// parseAuthorization reads "MQv2-HMAC-SHA1 Credential=KEY, SignedHeaders=..., Signature=HEX". The Go
// client adds a region and a service to the key, each after a slash.
func parseAuthorization(header string) (key string, signature []byte) {
	_, fields, _ := strings.Cut(header, " ")
	for field := range strings.SplitSeq(fields, ",") {
		switch name, value, _ := strings.Cut(strings.TrimSpace(field), "="); name {
		case "Credential":
			key, _, _ = strings.Cut(value, "/")
		case "Signature":
			signature, _ = hex.DecodeString(value) // Half a signature matches nothing.
		}
	}
	return key, signature
}

// denied gives a refusal of access the code that Apache's proxy gives it. Nil stays nil.
func (s *Server) denied(c *call, err error) error {
	if err == nil {
		return nil
	}
	if guard := s.services.Guard; guard.Count(access.GRPC, err) {
		method, _ := grpc.Method(c)
		guard.Warn(c.from, method, err)
	}
	return as(rpc.Code_UNAUTHORIZED, err)
}
