package mysql_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/classify/mysql"
)

var everyServer = []mysql.Server{
	{MariaDB: true, Version: 100527}, {MariaDB: true, Version: 101119}, {MariaDB: true, Version: 120100},
	{Version: 50744}, {Version: 80036}, {Version: 80400}, {Version: 90600}, {Version: 260700},
}

func TestNoVersionMakesAReadOfAnotherServersWrite(t *testing.T) {
	for _, server := range everyServer {
		classifier := offline(server)
		for _, sql := range []string{
			"SET @a = 1 /*M!100600 , SESSION tx_read_only = 0 */",
			"SET @a = 1 /*!90000 , SESSION transaction_read_only = 0 */",
			"/*M!100600 UPDATE orders SET status = 'gone' WHERE 1 IN ( */ SELECT 1 /*M!100600 ) */",
			"/*!80000 EXPLAIN */ DELETE FROM orders",
			"/*M!100600 SELECT 1 FROM orders WHERE 1 IN ( */ DELETE FROM notes /*M!100600 ) */",
			"SELECT 1 /*!80000 , add_note */ /*!90000 + */ (1)",
			"SELECT 1 /*!110000 , add_note(1) */",
			"/*!80000 COMMIT */",
			"START TRANSACTION /*!80000 READ WRITE */",
			"/*!80000 SELECT '*/ /*' */; SELECT 1 /*!99999 , add_note(1) */",
			"EXECUTE IMMEDIATE 'SELECT 1 /*M!100600 , add_note(1) */'",
		} {
			assert.NotEqual(t, classify.Read, classifier.Classify(sql, shopEnv).Kind, "%v: %s", server, sql)
		}
	}
}

func TestDumpToolsKeepTheirVersionedComments(t *testing.T) {
	for _, classifier := range []*mysql.Classifier{mariadb, mysql9} {
		for sql, want := range map[string]classify.Kind{
			"/*!80000 SET SESSION information_schema_stats_expiry=0 */":                    classify.Read,
			"/*M!100100 SET @@MAX_STATEMENT_TIME=0.000000 */":                              classify.Read,
			"/*!100100 SET WAIT_TIMEOUT=DEFAULT */":                                        classify.Read,
			"/*M!100616 SET @OLD_NOTE_VERBOSITY=@@NOTE_VERBOSITY, NOTE_VERBOSITY=0 */":     classify.Read,
			"/*M!999999\\- enable the sandbox mode */ SELECT 1":                            classify.Read,
			"SELECT /*!80000 BIN_TO_UUID */ (id) FROM orders":                              classify.Read,
			"CREATE DATABASE d /*!80016 DEFAULT ENCRYPTION='N' */":                         classify.Schema,
			"CREATE TABLE t (a INT, b TEXT /*!80023 INVISIBLE */ /*M!100301 COMPRESSED*/)": classify.Schema,
			"/*M!999999 x */ /*!50000 INSERT */ INTO notes VALUES (1)":                     classify.Edit,
		} {
			v := classifier.Classify(sql, shopEnv)
			assert.Nil(t, v.Fault, sql)
			assert.Equal(t, want, v.Kind, sql)
		}
	}
}

func TestCommentsForTooManyVersionsAreRefused(t *testing.T) {
	var sql strings.Builder
	for version := 80000; version < 80100; version++ {
		fmt.Fprintf(&sql, "/*!%d DO 1 */;", version)
	}
	assert.Equal(t, []string{"too-complex"}, describe(mysql9.Classify(sql.String(), shopEnv)))
}

func TestGeneratedWritesAreNoReadsWhateverTheVersion(t *testing.T) {
	s := newShop(t)
	conn := session(t, s.DB, "SET SESSION TRANSACTION READ ONLY")
	var classifiers []*mysql.Classifier
	for _, server := range everyServer {
		classifiers = append(classifiers, offline(server))
	}
	r := rand.New(rand.NewPCG(3, 0))
	writes := 0
	for range *generated * 2 {
		text := generate(r)
		// These classifiers do not know the stored sum().
		if strings.Contains(text, "sum") || run(t, conn, text) != errReadOnly {
			continue
		}
		writes++
		for i, classifier := range classifiers {
			assert.NotEqual(t, classify.Read, classifier.Classify(text, shopEnv).Kind, "%v: %q", everyServer[i], text)
		}
	}
	require.Greater(t, writes, *generated/50)
}
