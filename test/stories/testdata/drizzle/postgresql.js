import { index, integer, pgTable, varchar } from "drizzle-orm/pg-core";

export const campaigns = pgTable("campaigns", { id: integer().primaryKey() });

export const coupons = pgTable(
  "coupons",
  { id: integer().primaryKey(), code: varchar({ length: 20 }).notNull(), campaign: integer().references(() => campaigns.id) },
  (table) => [index("coupons_by_code").on(table.code)],
);
