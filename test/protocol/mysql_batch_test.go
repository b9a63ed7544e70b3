package protocol

import (
	"testing"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/test/lab"
)

// outcomes gives the replies owed to commands that return no rows.
func (c *mysqlRaw) outcomes() (outcomes []string) {
	for _, packet := range c.replies() {
		switch packet[:3] {
		case "1 \x00":
			outcomes = append(outcomes, "ok")
		case "1 \xff":
			outcomes = append(outcomes, packet[6:11])
		default:
			outcomes = append(outcomes, packet)
		}
	}
	return outcomes
}

func TestMySQLPipelinedTextsShareACardAndFailAlone(t *testing.T) {
	p := mysqlStart(t)
	p.Unlock(t)
	c := mysqlConnect(t, p.URL(lab.Agent))
	batch := [][]byte{
		mysqlQuery("INSERT INTO notes VALUES (1, 'a')"), mysqlQuery("INSERT INTO notes VALUES (1, 'b')"),
		mysqlQuery("INSERT INTO notes VALUES (2, 'c')"), {mysql.COM_PING},
	}
	c.send(batch...)
	require.Len(t, p.Card(t).Statements, 3)
	p.Reject(t, p.Card(t).ID)
	assert.Equal(t, []string{"42000", "42000", "42000", "ok"}, c.outcomes())
	assert.Empty(t, p.Notes(t))

	c.send(batch...)
	p.Approve(t, p.Card(t).ID)
	assert.Equal(t, []string{"ok", "23000", "ok", "ok"}, c.outcomes())
	assert.Equal(t, []string{"a", "c"}, p.Notes(t))

	// What is sent once the card is shown is not on it.
	c.send(mysqlQuery("INSERT INTO notes VALUES (3, 'd')"))
	shown := p.Card(t)
	c.send(mysqlQuery("INSERT INTO notes VALUES (4, 'e')"))
	p.Approve(t, shown.ID)
	p.Reject(t, p.Card(t).ID)
	assert.Equal(t, []string{"ok", "42000"}, c.outcomes())
	assert.Equal(t, []string{"a", "c", "d"}, p.Notes(t))
}

func TestMySQLPipelinedExecutionsShareACardAnEditAndABound(t *testing.T) {
	p := mysqlStart(t)
	p.Unlock(t)
	c := mysqlConnect(t, p.URL(lab.Agent))
	c.prepare("INSERT INTO notes (body) VALUES (?)")
	newest := []byte{0xff, 0xff, 0xff, 0xff}
	batch := [][]byte{
		mysqlExecute(newest, 0, "\x00\x01\xfe\x00\x01a"), mysqlExecute(newest, 0, "\x00\x00\x01b"),
		mysqlExecute(newest, 0, "\x00\x01\x01\x00\x07"),
	}
	c.send(batch...)
	card := p.Card(t)
	require.Len(t, card.Statements, 3)
	for i, want := range []string{"a", "b", "7"} {
		assert.Equal(t, []*string{&want}, card.Statements[i].Params)
	}
	p.Approve(t, card.ID, "--sql", "INSERT INTO notes (body) VALUES (UPPER(?))")
	assert.Equal(t, []string{"ok", "ok", "ok"}, c.outcomes())
	assert.Equal(t, new(int64(3)), p.Entry(t, "UPPER").Rows)

	c.send(batch...)
	p.Approve(t, p.Card(t).ID, "--max-rows", "1")
	assert.Equal(t, []string{"ok", "42000", "42000"}, c.outcomes())
	assert.Equal(t, []string{"A", "B", "7", "a"}, p.Notes(t))

	c.send(mysqlCommand(mysql.COM_STMT_PREPARE, "SELECT * FROM nothing"), batch[0])
	assert.Equal(t, []string{"42S02", "HY000"}, c.outcomes())
}
