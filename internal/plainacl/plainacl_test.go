package plainacl

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/contrailmq/contrail/internal/access"
)

func sample(t testing.TB) string {
	text, err := os.ReadFile("testdata/plain_acl.yml")
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func summary(f *File) (text string) {
	for _, u := range f.Users {
		text += fmt.Sprintf("%s %q %v\n", u.Name, u.Secret, u.Admin)
		for _, r := range u.Rules {
			text += fmt.Sprintf("  %s %v deny=%v default=%v\n", r.Resource, r.Actions, r.Deny, r.Default)
		}
	}
	return text
}

func TestTheFileAsPeopleSaveIt(t *testing.T) {
	const want = `shop-app "00123456" false
  Topic:payroll [Pub Sub] deny=true default=false
  Topic:orders [Pub Sub] deny=false default=false
  Topic:invoices [Sub] deny=false default=false
  Topic:invoices [Pub] deny=true default=false
  Group:audit [Sub] deny=true default=false
  Group:billing [Sub] deny=false default=false
  Group:* [Sub] deny=false default=true
operator "pass wörd #1" true
`
	clean := sample(t)
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	for name, text := range map[string]string{
		"clean":          clean,
		"from Windows":   "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n") + "\x1a",
		"UTF-16":         utf16,
		"stray spaces":   strings.NewReplacer("\n", "  \n", "=", " = ", "|", " | ").Replace(clean),
		"letter case":    strings.NewReplacer("accessKey", "AccessKEY", "PUB|SUB", "sub|pub", "true", "True").Replace(clean),
		"Apache's stamp": "dataVersion:\n  - counter: 3\n    timestamp: 1\n" + clean,
		"two documents":  strings.Replace(clean, "  - accessKey: operator", "---\naccounts:\n  - accessKey: operator", 1),
		"a GBK comment":  "# \xd5\xcb\xbb\xa7\n" + clean,
	} {
		f, err := Read(strings.NewReader(text))
		if err != nil {
			t.Errorf("%s: %v", name, err)
		} else if got := summary(f); got != want || len(f.Warnings) != 2 {
			t.Errorf("%s: got %q and\n%s", name, f.Warnings, got)
		}
	}
}

func TestErrorsNameTheLineAndNoSecret(t *testing.T) {
	const account = "accounts:\n- accessKey: shop\n  secretKey: hunter2\n"
	for text, want := range map[string]string{
		"":                                       "no accounts",
		"accounts:\n- accessKey: shop\n":         "line 2: an account needs both",
		account + "  topicPerm: [a=DENY]\n":      "line 4: the key there is none of",
		account + "  topicPerms: [a=READ]\n":     `line 4: "READ" in topicPerms`,
		account + "  topicPerms: [a]\n":          "name=PERMISSION",
		account + "  topicPerms: ['a*=PUB']\n":   "whole name",
		account + "  topicPerms:\n  - a: PUB\n":  "line 5: write each item",
		account + "  admin: maybe\n":             "line 4: admin",
		account + "  secretKey: hunter2\n":       "line 4: secretKey is given twice",
		account + account[len("accounts:\n"):]:   "at line 2 already",
		account + "\tadmin: true\n":              "plain spaces",
		strings.Replace(account, "h", "\x00", 1): "save it as UTF-8",
		"accounts:\n- secretKey: *hunter2\n":     "begins with *",
		"accounts:\n- secretKey: !hunter2\n":     "put it in quotes",
		"accounts:\n- secretKey:hunter2\n":       "a space after the colon",
		strings.Repeat("#", maxBytes+1):          "8 MiB",
	} {
		if _, err := Read(strings.NewReader(text)); !strings.Contains(fmt.Sprint(err), want) || strings.Contains(fmt.Sprint(err), "hunter2") {
			t.Errorf("%.90q: got %v, want %q", text, err, want)
		}
	}
}

func FuzzRead(f *testing.F) {
	f.Add(sample(f))
	f.Add("accounts:\n- &a {accessKey: a, secretKey: b, topicPerms: &p [x=PUB]}\n- {accessKey: c, secretKey: d, groupPerms: *p}\n---\n")
	f.Fuzz(func(t *testing.T, text string) {
		file, err := Read(strings.NewReader(text))
		if err != nil {
			return
		}
		for _, u := range file.Users {
			for _, rule := range u.Rules {
				if _, err := access.ParseRule(rule); err != nil {
					t.Fatalf("a broker would refuse %+v: %v", rule, err)
				}
			}
		}
	})
}
