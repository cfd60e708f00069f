package console

import (
	"go/ast"
	"go/parser"
	"go/token"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// narrators are the files that write trails and findings.
var narrators = []string{"../../core/why/*.go", "../../doctor/*.go", "../../lookup/why.go", "../../lookup/story.go", "../../lookup/trace.go", "../../lookup/moved.go"}

var (
	command  = regexp.MustCompile(`contrail (?:why|redeliver|serve|store|group|topic|cluster|dlq)\b[^',]*|^ ?--[^#]*`)
	boundary = regexp.MustCompile(`%(?:\[\d\])?[.\d]*[a-z]|[^A-Za-z\d ]`)
)

// fragments cuts a text at its holes and its punctuation, and leaves commands out.
func fragments(text string) (all []string) {
	text = strings.ReplaceAll(strings.ReplaceAll(text, "%%", ""), "contrail redeliver can", "it can")
	for _, part := range boundary.Split(command.ReplaceAllString(text, ";"), -1) {
		if part = strings.TrimSpace(part); part != "" {
			all = append(all, part)
		}
	}
	return all
}

// narration returns the fragments of the narrators' strings, but for those of errors. A fragment has
// its place if it is surely prose, and else "", since a lone word may be a constant.
func narration(t *testing.T) map[string]string {
	files, places := token.NewFileSet(), make(map[string]string)
	visit := func(node ast.Node) bool {
		switch n := node.(type) {
		case *ast.ImportSpec, *ast.Field:
			return false
		case *ast.CallExpr:
			f, ok := n.Fun.(*ast.SelectorExpr)
			return !ok || f.Sel.Name != "Errorf" && f.Sel.Name != "New"
		case *ast.BasicLit:
			if text, err := strconv.Unquote(n.Value); err == nil {
				for _, fragment := range fragments(text) {
					if strings.Contains(text, " ") && len(fragment) > 1 {
						places[fragment] = files.Position(n.Pos()).String()
					} else if _, known := places[fragment]; !known {
						places[fragment] = ""
					}
				}
			}
		}
		return true
	}
	for _, pattern := range narrators {
		names, _ := filepath.Glob(pattern)
		for _, name := range slices.DeleteFunc(names, func(name string) bool { return strings.HasSuffix(name, "_test.go") }) {
			file, err := parser.ParseFile(files, name, nil, parser.SkipObjectResolution)
			if err != nil {
				t.Fatal(err)
			}
			ast.Inspect(file, visit)
		}
	}
	return places
}

// spell returns the narrators' fragments that make up some words, longest first. A noun may be plural.
func spell(words []string, narrated map[string]string) (parts []string, ok bool) {
	for n := len(words); n > 0; n-- {
		head := strings.Join(words[:n], " ")
		for _, part := range []string{head, strings.TrimSuffix(head, "s")} {
			if _, known := narrated[part]; known {
				if rest, ok := spell(words[n:], narrated); ok {
					return append(rest, part), true
				}
			}
		}
	}
	return nil, len(words) == 0
}

func TestThePhrasesAreThoseOfTheBroker(t *testing.T) {
	narrated, translated := narration(t), make(map[string]bool)
	for english, chinese := range catalog(t, "assets/zh-CN.phrases.js") {
		var want []string
		for i := range regexp.MustCompile(`%[cdklnoqrstvwx]`).FindAllString(english, -1) {
			want = append(want, "{"+strconv.Itoa(i)+"}")
		}
		if !slices.Equal(values(chinese), want) {
			t.Errorf("%q is translated as %q, and must have each of %v once", english, chinese, want)
		}
		for _, fragment := range fragments(english) {
			parts, ok := spell(strings.Fields(fragment), narrated)
			if !ok {
				t.Errorf("no broker says %q, of the phrase %q", fragment, english)
			}
			for _, part := range parts {
				translated[part] = true
			}
		}
	}
	for _, fragment := range slices.Sorted(maps.Keys(narrated)) {
		if place := narrated[fragment]; place != "" && !translated[fragment] {
			t.Errorf("%s: %q would stay English; add its phrase to assets/zh-CN.phrases.js", place, fragment)
		}
	}
}
