package cli

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/contrailmq/contrail/internal/admin"
)

// completionTime is how long a shell is kept waiting for names.
const completionTime = 2 * time.Second

// addCompletions lets the shell complete the flags of cmd, and of those below it, that take a name.
func addCompletions(cmd *cobra.Command) {
	for _, name := range []string{"topic", "group", "broker"} {
		// It fails for a command without that flag.
		_ = cmd.RegisterFlagCompletionFunc(name, func(cmd *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
			return complete(cmd, strings.ToUpper(name))
		})
	}
	for _, child := range cmd.Commands() {
		addCompletions(child)
	}
}

// complete offers nothing if the cluster cannot be asked.
func complete(cmd *cobra.Command, kind string) (names []string, _ cobra.ShellCompDirective) {
	cluster, err := connect(cmd)
	if err != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	defer cluster.Close()
	ctx, cancel := context.WithTimeout(cmd.Context(), completionTime)
	defer cancel()
	switch service := admin.New(cluster); kind {
	case "TOPIC", "SOURCE":
		topics, _ := service.Topics(ctx)
		for _, t := range slices.DeleteFunc(topics, func(t admin.Topic) bool { return t.System }) {
			names = append(names, t.Topic)
		}
	case "GROUP":
		groups, _ := service.Groups(ctx)
		for _, g := range groups {
			names = append(names, g.Group)
		}
	case "BROKER":
		brokers, _ := cluster.Brokers(ctx)
		for _, b := range brokers {
			names = append(names, b.Name)
		}
	}
	// A shell prints them as they are.
	return slices.DeleteFunc(names, func(name string) bool { return strings.ContainsFunc(name, isUnsafe) }), cobra.ShellCompDirectiveNoFileComp
}
