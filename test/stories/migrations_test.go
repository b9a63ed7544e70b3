package stories

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/test/lab"
)

// recipe gives the first script under a heading of the manual's page on migrations.
func recipe(t *testing.T, heading string) string {
	t.Helper()
	page, err := os.ReadFile("../../docs/migrations.md")
	require.NoError(t, err)
	found := regexp.MustCompile("(?s)\n## " + regexp.QuoteMeta(heading) + "\n.*?```sh\n(.*?)```").FindSubmatch(page)
	require.NotNil(t, found, "the page has no recipe for %s", heading)
	return string(found[1])
}

// contents dumps the database, without the comments and commands that differ from one dump to the next.
func contents(t *testing.T, p *lab.Proxy) string {
	t.Helper()
	return regexp.MustCompile(`(?m)^(--|\\).*`).ReplaceAllString(lab.Output(t, p.Dump(t, p.DB.URL)), "")
}

// firstCard starts a script, and waits for the card that it makes.
func firstCard(t *testing.T, p *lab.Proxy, project *lab.Project, script string) (*lab.Program, string) {
	t.Helper()
	tool := lab.Spawn(t, project.Script(t, script))
	lab.Until(t, "the tool asks", func() bool {
		require.False(t, tool.Done(), "it ended with no card: %s%s", &tool.Stdout, &tool.Stderr)
		return len(p.Pending(t)) > 0
	})
	return tool, p.Card(t).ID
}

func finishesWithNoOtherCard(t *testing.T, p *lab.Proxy, tool *lab.Program) {
	t.Helper()
	lab.Until(t, "the tool ends", func() bool {
		for _, card := range p.Pending(t) {
			require.Fail(t, "the tool needs a second card", p.Run(t, "show", card.ID))
		}
		return tool.Done()
	})
	tool.Succeeds(t)
}

// migratesWithOneCard runs a recipe on a locked connection twice: it is rejected, and then approved.
func migratesWithOneCard(t *testing.T, p *lab.Proxy, project *lab.Project, heading string) {
	t.Helper()
	before := contents(t, p)
	tool, id := firstCard(t, p, project, recipe(t, heading))
	require.Contains(t, p.Run(t, "show", id), "Add coupons")
	p.Reject(t, id, "--reason", "not before the sale")
	require.Contains(t, tool.Fails(t), "not before the sale")
	require.Equal(t, before, contents(t, p))

	tool, id = firstCard(t, p, project, recipe(t, heading))
	p.Approve(t, id, "--yes")
	finishesWithNoOtherCard(t, p, tool)
	require.Equal(t, "0", p.DB.Value(t, "SELECT count(code) FROM coupons"))
}

func TestMigrationByDjango(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect)
		project := p.NewProject(t, "testdata/django")
		lab.Output(t, project.Script(t, "python manage.py makemigrations shop"))
		p.Unlock(t)
		tool, id := firstCard(t, p, project, recipe(t, "A new Django project"))
		p.Approve(t, id, "--session")
		finishesWithNoOtherCard(t, p, tool)
		require.Equal(t, "1", p.DB.Value(t, "SELECT count(*) FROM auth_permission WHERE codename = 'add_product'"))

		p.Lock(t)
		lab.Output(t, project.Script(t, "cat coupons.txt >> shop/models.py && python manage.py makemigrations shop"))
		migratesWithOneCard(t, p, project, "Django")
		require.Equal(t, "2", p.DB.Value(t, "SELECT count(*) FROM django_migrations WHERE app = 'shop'"))
		require.Equal(t, "1", p.DB.Value(t, "SELECT count(*) FROM auth_permission WHERE codename = 'add_coupon'"))
	})
}

func TestMigrationByAlembic(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect)
		migratesWithOneCard(t, p, p.NewProject(t, "testdata/alembic"), "Alembic")
		require.Equal(t, "c1", p.DB.Value(t, "SELECT version_num FROM alembic_version"))
		require.Equal(t, "15", p.DB.Value(t, "SELECT sum(discount) FROM orders"))
	})
}

func TestMigrationByGolangMigrate(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect)
		project := p.NewProject(t, "testdata/golang-migrate")
		url, _, _ := strings.Cut(p.URL(lab.Agent), "?")
		url = lab.Pick(dialect, url+"?sslmode=disable", strings.Replace(url, p.Addr, "tcp("+p.Addr+")", 1))
		project.Env = append(project.Env, "DATABASE_URL="+url)
		migratesWithOneCard(t, p, project, "golang-migrate")
		require.Equal(t, "1", p.DB.Value(t, "SELECT version FROM schema_migrations WHERE NOT dirty"))
		require.Equal(t, "15", p.DB.Value(t, "SELECT sum(discount) FROM orders"))
	})
}

func TestMigrationByDrizzle(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect)
		project := p.NewProject(t, "testdata/drizzle")
		lab.Output(t, project.Script(t, "npx drizzle-kit generate --name coupons"))
		migratesWithOneCard(t, p, project, "Drizzle")
		require.Equal(t, "1", p.DB.Value(t, "SELECT count(*) FROM "+lab.Pick(dialect, "drizzle.", "")+"__drizzle_migrations"))
	})
}

func TestRequestRefusesAnEmptyPlan(t *testing.T) {
	t.Parallel()
	p := lab.Start(t, classify.Postgres)
	request := p.Command(t, "request", "Add coupons", "--plan", "-")
	request.Env = append(request.Env, "WRITEGATE_DSN="+p.URL(lab.Agent))
	require.Contains(t, lab.Spawn(t, request).Fails(t), "the plan is empty")
	require.Empty(t, p.Pending(t))
}
