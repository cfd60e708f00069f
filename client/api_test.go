package client_test

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/contrailmq/contrail/client"
	"github.com/contrailmq/contrail/internal/frozen"
)

// Programs compare these, so none may gain a slice, a map or a function.
var _ map[struct {
	client.Event
	client.GroupReset
	client.GroupSettings
	client.Lag
	client.Query
	client.Queue
	client.QueueLag
	client.QueueMove
	client.QueueStatus
	client.Receipt
	client.RefusedError
	client.TopicSettings
}]bool

func TestTheAPIIsFrozen(t *testing.T) {
	var api []string
	for _, dir := range []string{".", "../contrailtest"} {
		names, _ := filepath.Glob(filepath.Join(dir, "*.go"))
		for _, name := range names {
			if !strings.HasSuffix(name, "_test.go") {
				api = append(api, exportsOf(t, name)...)
			}
		}
	}
	// Programs store these values.
	api = append(api,
		fmt.Sprintf("client: the codecs are %d", []client.Codec{client.Uncompressed, client.Zlib, client.LZ4, client.Zstd}),
		fmt.Sprintf("client: the verdicts are %d", []client.Verdict{client.Undecided, client.Commit, client.Rollback}),
		fmt.Sprint("client: the states include ", []client.State{
			client.StateStored, client.StateScheduled, client.StateRecalled, client.StateUncommitted, client.StateUnresolved,
			client.StateRolledBack, client.StateExpired, client.StateDeleted, client.StateLost,
		}),
		fmt.Sprint("client: the outcomes include ", []client.Outcome{
			client.OutcomeWaiting, client.OutcomeDelivered, client.OutcomeConsumed, client.OutcomeFiltered, client.OutcomeSkipped,
			client.OutcomeRetrying, client.OutcomeDeadLettered, client.OutcomeUnknown,
		}))
	frozen.Check(t, "testdata/api.txt", api)
}

// exportsOf returns a line for each name that a file exports. None may show an internal type.
func exportsOf(t *testing.T, name string) (lines []string) {
	file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.SkipObjectResolution)
	if err != nil {
		t.Fatal(err)
	}
	ast.FileExports(file)
	for _, decl := range file.Decls {
		for _, line := range declared(decl) {
			lines = append(lines, file.Name.Name+": "+line)
		}
	}
	for _, spec := range file.Imports {
		if imported := strings.Trim(spec.Path.Value, `"`); strings.Contains(imported, "/internal/") {
			for _, line := range regexp.MustCompile(`.*\b`+path.Base(imported)+`\..*`).FindAllString(strings.Join(lines, "\n"), -1) {
				t.Errorf("a type of %s shows in %s", imported, line)
			}
		}
	}
	return lines
}

func declared(decl ast.Decl) (lines []string) {
	if f, ok := decl.(*ast.FuncDecl); ok {
		name := f.Name.Name
		if f.Recv != nil {
			receiver := typeText(f.Recv.List[0].Type)
			if name = "(" + receiver + ") " + name; !token.IsExported(strings.TrimPrefix(receiver, "*")) {
				return nil
			}
		}
		return []string{"func " + name + strings.TrimPrefix(typeText(f.Type), "func")}
	}
	group, valueType := decl.(*ast.GenDecl), ""
	for _, spec := range group.Specs {
		switch s := spec.(type) {
		case *ast.TypeSpec:
			lines = append(lines, declaredType(s)...)
		case *ast.ValueSpec:
			if s.Type != nil {
				valueType = " " + typeText(s.Type)
			} else if len(s.Values) > 0 { // Else a constant repeats the one before.
				valueType = ""
			}
			for _, name := range s.Names {
				lines = append(lines, fmt.Sprint(group.Tok, " ", name, valueType))
			}
		}
	}
	return lines
}

func declaredType(s *ast.TypeSpec) []string {
	head := "type " + s.Name.Name
	if s.Assign.IsValid() {
		head += " ="
	}
	fields, ok := s.Type.(*ast.StructType)
	if !ok {
		return []string{head + " " + typeText(s.Type)}
	}
	lines := []string{head + " struct"}
	for _, f := range fields.Fields.List {
		if len(f.Names) == 0 {
			lines = append(lines, head+" struct, embeds "+typeText(f.Type))
		}
		for _, name := range f.Names {
			lines = append(lines, head+" struct, "+name.Name+" "+typeText(f.Type))
		}
	}
	return lines
}

// typeText leaves out the names of parameters and results, which may change.
func typeText(e ast.Expr) string {
	ast.Inspect(e, func(node ast.Node) bool {
		if f, ok := node.(*ast.FuncType); ok {
			f.Params, f.Results = unnamed(f.Params), unnamed(f.Results)
		}
		return true
	})
	return types.ExprString(e)
}

func unnamed(list *ast.FieldList) *ast.FieldList {
	bare := new(ast.FieldList)
	if list != nil {
		for _, f := range list.List {
			for range max(len(f.Names), 1) {
				bare.List = append(bare.List, &ast.Field{Type: f.Type})
			}
		}
	}
	return bare
}
