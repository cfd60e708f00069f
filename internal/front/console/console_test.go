package console

import (
	"encoding/json"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// source returns all scripts but the translations.
func source(t *testing.T) (all string) {
	for _, pattern := range []string{"assets/*.js", "assets/pages/*.js"} {
		names, _ := fs.Glob(assets, pattern)
		for _, name := range slices.DeleteFunc(names, func(name string) bool { return strings.HasPrefix(name, "assets/zh-CN") }) {
			text, err := assets.ReadFile(name)
			if err != nil {
				t.Fatal(err)
			}
			all += string(text)
		}
	}
	return all
}

// catalog reads a file of translations.
func catalog(t *testing.T, name string) (chinese map[string]string) {
	file, _ := assets.ReadFile(name)
	_, text, _ := strings.Cut(string(file), "export default")
	if err := json.Unmarshal([]byte(strings.TrimSuffix(text, ";\n")), &chinese); err != nil {
		t.Fatal(err)
	}
	return chinese
}

// values returns the places for values in a text, sorted.
func values(text string) []string {
	return slices.Sorted(slices.Values(regexp.MustCompile(`\{\d\}`).FindAllString(text, -1)))
}

func TestEveryTextIsTranslated(t *testing.T) {
	chinese := catalog(t, "assets/zh-CN.js")
	used := make(map[string]bool)
	for _, match := range regexp.MustCompile(`\bt\('([^']+)'`).FindAllStringSubmatch(source(t), -1) {
		english := match[1]
		if used[english] = true; chinese[english] == "" || !slices.Equal(values(english), values(chinese[english])) {
			t.Errorf("%q is translated as %q", english, chinese[english])
		}
	}
	for english := range chinese {
		if !used[english] {
			t.Errorf("no page says %q", english)
		}
	}
}

func TestEveryWordOfTheBrokerHasALabel(t *testing.T) {
	labels, _ := assets.ReadFile("assets/labels.js")
	for files, pattern := range map[string]string{
		"../../core/why/*.go": `seen\([^,"]+, "([a-z-]+)"`,
		"../../lookup/*.go":   `Kind(?::| Kind =|\w+ +Kind =) "([a-z-]+)"`,
		"../../doctor/*.go":   `Kind = "([a-z-]+)"`,
		"../../protocol/*.go": `\b(?:Outcome|State|Role|Health)\w+ +(?:\w+ )?= "([a-z-]+)"`,
	} {
		names, _ := filepath.Glob(files)
		found := 0
		for _, name := range slices.DeleteFunc(names, func(name string) bool { return strings.HasSuffix(name, "_test.go") }) {
			text, err := os.ReadFile(name)
			if err != nil {
				t.Fatal(err)
			}
			for _, match := range regexp.MustCompile(pattern).FindAllSubmatch(text, -1) {
				if found++; !regexp.MustCompile(`[ ']` + string(match[1]) + `'?: `).Match(labels) {
					t.Errorf("labels.js lacks %q, of %s", match[1], name)
				}
			}
		}
		if found == 0 {
			t.Errorf("no word was found in %s", files)
		}
	}
}

func TestOnlyPagesAndTheirFilesAreServed(t *testing.T) {
	get := func(method, path, etag string) *httptest.ResponseRecorder {
		w, req := httptest.NewRecorder(), httptest.NewRequest(method, path, nil)
		req.Header.Set("If-None-Match", etag)
		serve(w, req)
		return w
	}
	for path, want := range map[string]string{
		"/": "text/html", "/topics/%25DLQ%25g/tail": "text/html", "/assets/pages/topic.js": "text/javascript", "/assets/base.css": "text/css", "/assets/logo.svg": "image/svg",
	} {
		w := get(http.MethodGet, path, "")
		if w.Code != http.StatusOK || !strings.HasPrefix(w.Header().Get("Content-Type"), want) || w.Header().Get("Content-Security-Policy") != policy {
			t.Errorf("%s: %d, %v", path, w.Code, w.Header())
		}
		if again := get(http.MethodGet, path, w.Header().Get("ETag")); again.Code != http.StatusNotModified {
			t.Errorf("%s is sent again: %d", path, again.Code)
		}
	}
	for _, path := range []string{"/metric", "/assets", "/assets/pages/", "/assets/../console.go"} {
		if w := get(http.MethodGet, path, ""); w.Code != http.StatusNotFound {
			t.Errorf("%s: %d", path, w.Code)
		}
	}
	if w := get(http.MethodPost, "/topics", ""); w.Code != http.StatusMethodNotAllowed {
		t.Errorf("a POST to a page: %d", w.Code)
	}
}
