import sqlalchemy as sa
from alembic import op

revision = "c1"
down_revision = None


def upgrade():
    op.create_table(
        "coupons",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("code", sa.String(20), nullable=False),
        sa.Column("customer_id", sa.Integer, sa.ForeignKey("customers.id")),
    )
    op.create_index("coupons_by_code", "coupons", ["code"], unique=True)
    op.add_column("orders", sa.Column("discount", sa.Integer, nullable=False, server_default="0"))
    op.execute("UPDATE orders SET discount = 5 WHERE status = 'new'")
