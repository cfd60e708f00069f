package cli

import (
	"cmp"
	"encoding"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/contrailmq/contrail/internal/admin"
	"github.com/contrailmq/contrail/internal/doctor"
	"github.com/contrailmq/contrail/internal/frozen"
	"github.com/contrailmq/contrail/internal/importer"
	"github.com/contrailmq/contrail/internal/lookup"
)

// jsonLines has the types that --json prints, under the commands that print them. Lines without a
// named type are not here.
var jsonLines = map[string][]any{
	"bench":          {benchLine{}},
	"cluster copy":   {admin.SetupCopy{}},
	"cluster drain":  {admin.Drain{}},
	"cluster list":   {admin.Broker{}},
	"cluster status": {admin.Replica{}},
	"dlq list":       {lookup.Miss{}},
	"doctor":         {doctor.Finding{}},
	"find":           {lookup.Message{}},
	"group reset":    {admin.Reset{}},
	"group show":     {admin.Group{}},
	"redeliver":      {lookup.Result{}},
	"send":           {receiptJSON{}},
	"store import":   {importer.Report{}},
	"store verify":   {faultLine{}},
	"topic cancel":   {admin.Settled{}},
	"topic copy":     {admin.Copy{}},
	"topic list":     {admin.Topic{}},
	"topic show":     {admin.TopicStatus{}},
	"topic timers":   {admin.Pending{}},
	"user show":      {admin.User{}},
	"why":            {lookup.Story{}, lookup.Gone{}},
}

// Scripts rely on the commands, their flags and the fields of their JSON.
func TestTheCommandLineIsFrozen(t *testing.T) {
	present := commandsAndFlags(newRootCommand())
	for command, lines := range jsonLines {
		if !slices.Contains(present, "contrail "+command) {
			t.Errorf("there is no command %q", command)
		}
		for _, line := range lines {
			present = append(present, jsonFields("contrail "+command+" --json ", reflect.TypeOf(line))...)
		}
	}
	frozen.Check(t, "testdata/frozen.txt", present)
}

var flagInHelp = regexp.MustCompile(`(?m)^  (?:-\w, |    )--([\w-]+)`)

func commandsAndFlags(cmd *cobra.Command) []string {
	path := cmd.CommandPath()
	lines := []string{path}
	for _, alias := range cmd.Aliases {
		lines = append(lines, path+" or "+alias)
	}
	flags := cmd.LocalFlags()
	for _, shown := range flagInHelp.FindAllStringSubmatch(flags.FlagUsages(), -1) {
		f, value := flags.Lookup(shown[1]), ""
		if f.NoOptDefVal == "" {
			value = " VALUE"
		}
		lines = append(lines, path+" --"+f.Name+value)
		if f.Shorthand != "" {
			lines = append(lines, path+" --"+f.Name+" or -"+f.Shorthand)
		}
	}
	for _, sub := range cmd.Commands() {
		lines = append(lines, commandsAndFlags(sub)...)
	}
	return lines
}

// jsonFields gives each value within t its path, as jq writes it, and its type in JSON.
func jsonFields(path string, t reflect.Type) (lines []string) {
	switch kind := t.Kind(); {
	case kind == reflect.String, t.Implements(reflect.TypeFor[encoding.TextMarshaler]()),
		kind == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
		return []string{path + " string"}
	case kind == reflect.Pointer:
		return jsonFields(path, t.Elem())
	case kind == reflect.Slice, kind == reflect.Array:
		return jsonFields(path+"[]", t.Elem())
	case kind == reflect.Map:
		return jsonFields(path+".*", t.Elem())
	case kind == reflect.Bool, kind == reflect.Interface:
		return []string{fmt.Sprint(path, " ", kind)}
	case kind != reflect.Struct:
		return []string{path + " number"}
	}
	for f := range t.Fields() {
		switch name, _, _ := strings.Cut(f.Tag.Get("json"), ","); {
		case f.Anonymous && name == "":
			lines = append(lines, jsonFields(path, f.Type)...)
		case f.IsExported() && name != "-":
			lines = append(lines, jsonFields(path+"."+cmp.Or(name, f.Name), f.Type)...)
		}
	}
	return lines
}
