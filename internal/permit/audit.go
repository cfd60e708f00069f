package permit

import (
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"

	"github.com/contrailmq/contrail/internal/access"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

const (
	// An audit line repeats so much of a request. An administrator's may import many accounts.
	maxDetails, maxAdminDetails = 4 << 10, 1 << 20
	hidden                      = "******"
)

// secretName matches the fields and settings whose values are never logged.
var secretName = regexp.MustCompile(`(?i)secret|password|credential|token|authenticationUser`)

// Audit logs how a request ended, if its need marks it as an administrative change.
func (n Need) Audit(c *access.Caller, req *remoting.Command, err error) {
	if n.change == "" {
		return
	}
	text, limit := details(req), maxDetails
	if c.Name() != "" && c.Unrestricted() {
		limit = maxAdminDetails
	}
	if len(text) > limit {
		text = strings.ToValidUTF8(text[:limit], "") + "..."
	}
	c.Audit(n.change, text, err)
}

// details returns what a request asks for, without its secrets.
func details(req *remoting.Command) string {
	parts := []string{fmt.Sprint("code=", req.Code)}
	for _, f := range req.Fields {
		if name := string(f.Name); name != remoting.AccessKeyField && name != remoting.SignatureField {
			parts = append(parts, assignment(name, string(f.Value)))
		}
	}
	var body any
	decoder := json.NewDecoder(bytes.NewReader(req.Body))
	decoder.UseNumber() // Positions have more digits than a float.
	switch {
	case len(req.Body) == 0:
	case protocol.CheckValues(req.Body) != nil:
		parts = append(parts, fmt.Sprintf("body=(%d bytes)", len(req.Body)))
	case decoder.Decode(&body) == nil || protocol.Unmarshal(req.Body, &body) == nil:
		text, _ := json.Marshal(scrub(body)) // It has just been JSON.
		parts = append(parts, string(text))
	case secretName.Match(req.Body):
		parts = append(parts, "body="+hidden)
	default:
		parts = append(parts, string(req.Body))
	}
	return strings.Join(parts, " ")
}

func assignment(name, value string) string {
	if secretName.MatchString(name) {
		value = hidden
	}
	return name + "=" + value
}

func scrub(value any) any {
	switch v := value.(type) {
	case map[string]any:
		for name, member := range v {
			if v[name] = hidden; !secretName.MatchString(name) {
				v[name] = scrub(member)
			}
		}
	case []any:
		for i := range v {
			v[i] = scrub(v[i])
		}
	}
	return value
}
