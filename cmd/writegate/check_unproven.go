package main

import (
	"context"
	"fmt"

	"writegate/internal/catalog"
	"writegate/internal/config"
)

// checkUnproven names each function that a locked connection refuses and read_functions could let through.
func checkUnproven(ctx context.Context, connection config.Connection) (findings []finding) {
	functions, err := catalog.Unproven(ctx, connection.Upstream, connection.Vouched)
	if err != nil {
		return []finding{{Result: warned, Subject: connection.Name, Message: "cannot judge its functions: " + err.Error()}}
	}
	for _, f := range functions {
		message := fmt.Sprintf("%s() is not proven to be a read: it %s", f.Name, f.Reason)
		findings = append(findings, finding{Result: noted, Subject: connection.Name, Message: message})
	}
	return findings
}
