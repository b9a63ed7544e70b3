import { index, int, mysqlTable, varchar } from "drizzle-orm/mysql-core";

export const campaigns = mysqlTable("campaigns", { id: int().primaryKey() });

export const coupons = mysqlTable(
  "coupons",
  { id: int().primaryKey(), code: varchar({ length: 20 }).notNull(), campaign: int().references(() => campaigns.id) },
  (table) => [index("coupons_by_code").on(table.code)],
);
