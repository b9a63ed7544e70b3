import os

from alembic import context
from sqlalchemy import create_engine

url = os.environ["WRITEGATE_DSN"].replace("postgres:", "postgresql:").replace("mysql:", "mysql+pymysql:")


def migrate(**options):
    context.configure(**options)
    with context.begin_transaction():
        context.run_migrations()


if context.is_offline_mode():
    migrate(url=url, literal_binds=True, dialect_opts={"paramstyle": "named"})
else:
    with create_engine(url).connect() as connection:
        migrate(connection=connection)
