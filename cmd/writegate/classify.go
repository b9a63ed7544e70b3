package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"writegate/classify"
	"writegate/classify/mysql"
	"writegate/classify/postgres"
	"writegate/internal/operator/control"
)

func (a *app) classifyCommand() *cobra.Command {
	var dialect, connection string
	cmd := &cobra.Command{
		Use:   "classify SQL",
		Short: "Say why a statement is or is not a read",
		Long: `Say why a statement is or is not a read. Nothing is run. SQL may be @FILE, or - for
standard input. Without --connection no proxy is needed, and only built-in functions are known.`,
		Example: `  writegate classify "SELECT nextval('orders_id_seq')"
  writegate classify --dialect mysql "SELECT * FROM orders FOR UPDATE"
  writegate classify --connection shop "SELECT my_report()"`,
		Args:              takes("the SQL, in quotes"),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			if connection != "" && cmd.Flags().Changed("dialect") {
				return misusef("a connection has its own dialect; give --connection or --dialect, not both")
			}
			sql, err := a.readSQL(args[0])
			if err != nil {
				return err
			}
			if connection != "" {
				return a.classifyOn(cmd.Context(), connection, sql)
			}
			return a.classifyAlone(dialect, sql)
		},
	}
	cmd.Flags().StringVar(&dialect, "dialect", string(classify.Postgres), "the `DIALECT`: postgres or mysql")
	cmd.Flags().StringVar(&connection, "connection", "", "ask the running proxy, with the catalog and config of the connection `NAME`")
	completeFlag(cmd, "dialect", oneOf(classify.Postgres, classify.MySQL))
	completeFlag(cmd, "connection", a.fromProxy(connectionNames))
	a.jsonFlag(cmd)
	return cmd
}

func (a *app) classifyOn(ctx context.Context, name, sql string) error {
	client, err := a.client()
	if err != nil {
		return err
	}
	connection, err := client.Connection(ctx, name)
	if err != nil {
		return err
	}
	verdict, err := client.Classify(ctx, name, sql)
	if err != nil {
		return err
	}
	return a.printVerdict(connection.Dialect, verdict)
}

func (a *app) classifyAlone(dialectName, sql string) error {
	var dialect classify.Dialect
	var classifier classify.Classifier
	switch dialectName {
	case "postgres", "postgresql":
		dialect, classifier = classify.Postgres, postgres.New(nil, classify.Vouched{})
	case "mysql", "mariadb":
		dialect, classifier = classify.MySQL, mysql.New(nil, classify.Vouched{})
	default:
		return misusef("%q is not a dialect; use postgres or mysql", dialectName)
	}
	verdict := classifier.Classify(sql, classify.Env{})
	if err := a.printVerdict(dialect, control.Explain(sql, verdict)); err != nil {
		return err
	}
	if verdict.Kind == classify.Unknown && verdict.Fault == nil {
		fmt.Fprintln(a.stderr, "Only built-in functions are known here. Add --connection NAME to judge by a database's own.")
	}
	return nil
}

func (a *app) printVerdict(dialect classify.Dialect, verdict control.Verdict) error {
	if a.json {
		return a.printJSON(verdict)
	}
	return a.print(a.terminal().Verdict(dialect, verdict)...)
}
