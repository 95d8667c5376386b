package cli

import "github.com/spf13/cobra"

func pingCommand() *cobra.Command { return &cobra.Command{Use: "ping"} }
