// Command weft runs and measures RDMA with no card, kernel module or privilege.
package main

import (
	"os"

	"github.com/weft/weft/internal/cli"
)

func main() { os.Exit(cli.Main(os.Args[1:], os.Stdout, os.Stderr)) }
