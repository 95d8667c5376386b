// Package cli is the weft command: its flags and its output. The work is done elsewhere.
package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/weft/weft/verbs"
)

// Exit statuses.
const (
	exitFailure = 1
	exitUsage   = 2
)

// Main runs the command line args, and returns the exit status.
func Main(args []string, stdout, stderr io.Writer) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // A second signal ends the process at once.

	started := false
	root := &cobra.Command{
		Use:           "weft",
		Short:         "RDMA with no card, kernel module or root",
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.PersistentFlags().Bool("json", false, "print one JSON object a line")
	for _, cmd := range []*cobra.Command{devicesCommand(), perfCommand(), pingCommand()} {
		run := cmd.RunE
		cmd.RunE = func(cmd *cobra.Command, args []string) error {
			started = true
			return run(cmd, args)
		}
		root.AddCommand(cmd)
	}
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)

	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	fmt.Fprintf(stderr, "%s: %v\n", cmd.CommandPath(), err)
	if !started {
		fmt.Fprintf(stderr, "See '%s --help'.\n", cmd.CommandPath())
	}
	if !started || errors.Is(err, verbs.ErrInvalid) || errors.Is(err, errors.ErrUnsupported) || errors.As(err, new(usageError)) {
		return exitUsage
	}
	return exitFailure
}

// usageError is a fault in the flags or arguments.
type usageError string

func (e usageError) Error() string { return string(e) }

// jsonOutput returns an encoder of standard output if --json is given, and otherwise nil.
func jsonOutput(cmd *cobra.Command) *json.Encoder {
	if on, _ := cmd.Flags().GetBool("json"); !on { // The root defines it for every command.
		return nil
	}
	return json.NewEncoder(cmd.OutOrStdout())
}
