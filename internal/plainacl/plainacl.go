// Package plainacl reads the accounts of Apache RocketMQ's first access control: the file
// plain_acl.yml, and the same fields as mqadmin 4 sends them. No error repeats a secret.
package plainacl

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/contrailmq/contrail/internal/protocol"
)

// Limits on a file.
const (
	maxBytes = 8 << 20
	// maxItems bounds the items of all lists, which aliases could multiply.
	maxItems = 1 << 20
)

// File is what a plain_acl.yml amounts to.
type File struct {
	Users []protocol.User
	// Warnings name what will not work as it did.
	Warnings []string

	lines map[string]int // of each account, by name
	items int
}

// Read takes UTF-8, or UTF-16 with a byte-order mark. Its errors give the line.
func Read(r io.Reader) (*File, error) {
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(r, unicode.BOMOverride(unicode.UTF8.NewDecoder())), maxBytes+1))
	switch {
	case err != nil:
		return nil, err
	case len(text) > maxBytes:
		return nil, fmt.Errorf("it is larger than %d MiB; split it", maxBytes>>20)
	case bytes.IndexByte(text, 0) >= 0:
		return nil, errors.New("it is not text in a known encoding; save it as UTF-8")
	}
	f := &File{lines: make(map[string]int)}
	// Joining two files leaves a byte-order mark inside, and DOS ends one with Ctrl-Z.
	clean := strings.NewReplacer("\ufeff", "", "\x1a", "").Replace(string(text))
	for decoder := yaml.NewDecoder(strings.NewReader(clean)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, syntaxError(err)
		}
		if err := f.readDocument(document.Content[0]); err != nil {
			return nil, err
		}
	}
	if len(f.Users) == 0 {
		return nil, errors.New("it has no accounts; they are listed under 'accounts:'")
	}
	return f, nil
}

func syntaxError(err error) error {
	cause := strings.TrimPrefix(err.Error(), "yaml: ")
	if strings.Contains(cause, "anchor") {
		cause = "a value begins with * or &" // The library would quote it, and it may be a secret.
	}
	return fmt.Errorf("%s; it is not valid YAML: indent with plain spaces, and quote values that begin with a symbol", cause)
}

func (f *File) readDocument(root *yaml.Node) error {
	top, err := members(root, "accounts", "globalWhiteRemoteAddresses", "dataVersion")
	if err != nil {
		return err
	}
	if list := top["globalWhiteRemoteAddresses"]; !isEmpty(list) {
		f.warn(list, "globalWhiteRemoteAddresses is left out: clients at those addresses need an account too")
	}
	accounts := top["accounts"]
	if isEmpty(accounts) {
		return nil
	}
	if accounts.Kind != yaml.SequenceNode {
		return fmt.Errorf("line %d: accounts is not a list; begin each account with '- '", accounts.Line)
	}
	for _, node := range accounts.Content {
		if err := f.readAccount(resolve(node)); err != nil {
			return err
		}
	}
	return nil
}

func (f *File) readAccount(node *yaml.Node) error {
	if isEmpty(node) {
		return nil
	}
	m, err := members(node, "accessKey", "secretKey", "whiteRemoteAddress", "admin", "defaultTopicPerm", "defaultGroupPerm", "topicPerms", "groupPerms")
	if err != nil {
		return err
	}
	for _, name := range []string{"accessKey", "secretKey", "admin", "defaultTopicPerm", "defaultGroupPerm"} {
		if n := m[name]; n != nil && (n.Kind != yaml.ScalarNode || n.Style&yaml.TaggedStyle != 0 || n.Anchor != "" && n.Value == "") {
			return fmt.Errorf("line %d: %s is not a single value; put it in quotes", n.Line, name)
		} else if strings.ContainsRune(scalar(n), '\ufffd') {
			return fmt.Errorf("line %d: %s is not UTF-8; save the file as UTF-8", n.Line, name)
		}
	}
	u := protocol.User{Name: scalar(m["accessKey"]), Secret: scalar(m["secretKey"])}
	if u.Name == "" || u.Secret == "" {
		return fmt.Errorf("line %d: an account needs both accessKey and secretKey", node.Line)
	}
	if earlier, ok := f.lines[u.Name]; ok {
		return fmt.Errorf("line %d: the account %.200q is at line %d already; keep one", node.Line, u.Name, earlier)
	}
	f.lines[u.Name] = node.Line
	switch strings.ToLower(scalar(m["admin"])) {
	case "true", "yes", "on":
		u.Admin = true
	case "false", "no", "off", "":
	default:
		return fmt.Errorf("line %d: admin is neither true nor false", m["admin"].Line)
	}
	for _, part := range Parts() {
		rules, err := f.readPart(part, m[part.Field])
		if err != nil {
			return err
		}
		u.Rules = append(u.Rules, rules...)
	}
	if white := m["whiteRemoteAddress"]; !isEmpty(white) {
		f.warn(white, fmt.Sprintf("whiteRemoteAddress is left out: %.200q must sign its requests, from any address", u.Name))
	}
	if u.Admin && slices.ContainsFunc(u.Rules, func(r protocol.Rule) bool { return !r.Default }) {
		f.warn(node, fmt.Sprintf("%.200q is an administrator, whom topicPerms and groupPerms do not restrict", u.Name))
	}
	f.Users = append(f.Users, u)
	return nil
}

func (f *File) readPart(part Part, node *yaml.Node) ([]protocol.Rule, error) {
	if isEmpty(node) {
		return nil, nil
	}
	items := []*yaml.Node{node}
	if node.Kind == yaml.SequenceNode {
		items = node.Content
	}
	var all []protocol.Rule
	for _, item := range items {
		if item = resolve(item); item.Kind != yaml.ScalarNode {
			return nil, fmt.Errorf("line %d: write each item of %s as '- name=PERMISSION'", item.Line, part.Field)
		}
		rules, err := part.Rules(scalar(item))
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", item.Line, err)
		}
		if f.items += 1 + len(rules); f.items > maxItems {
			return nil, fmt.Errorf("line %d: the file has more than %d permissions; split it", item.Line, maxItems)
		}
		all = append(all, rules...)
	}
	return all, nil
}

func (f *File) warn(at *yaml.Node, text string) {
	f.Warnings = append(f.Warnings, fmt.Sprintf("line %d: %s", at.Line, text))
}

// members returns a mapping's values under the known spelling of their keys. An unknown key is an
// error, since it may be a misspelt denial.
func members(node *yaml.Node, known ...string) (map[string]*yaml.Node, error) {
	found := make(map[string]*yaml.Node)
	if isEmpty(node) {
		return found, nil
	}
	if node.Kind != yaml.MappingNode {
		return nil, fmt.Errorf("line %d: expected 'key: value', with a space after the colon, for the keys %s", node.Line, strings.Join(known, ", "))
	}
	for pair := range slices.Chunk(node.Content, 2) {
		key := pair[0]
		i := slices.IndexFunc(known, func(name string) bool { return strings.EqualFold(name, strings.TrimSpace(key.Value)) })
		if i < 0 {
			return nil, fmt.Errorf("line %d: the key there is none of %s; check its spelling and its indentation", key.Line, strings.Join(known, ", "))
		}
		if found[known[i]] != nil {
			return nil, fmt.Errorf("line %d: %s is given twice; keep one, or begin a new account with '- '", key.Line, known[i])
		}
		found[known[i]] = resolve(pair[1])
	}
	return found, nil
}

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isEmpty(node *yaml.Node) bool {
	return scalar(node) == "" && (node == nil || len(node.Content) == 0)
}

// scalar returns a value as it is written, so that a secret of digits keeps its zeros.
func scalar(node *yaml.Node) string {
	switch {
	case node == nil || node.ShortTag() == "!!null":
		return ""
	case node.Style == 0:
		return strings.TrimSpace(node.Value) // YAML itself keeps a no-break space.
	}
	return node.Value
}
