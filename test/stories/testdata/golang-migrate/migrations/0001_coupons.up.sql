CREATE TABLE coupons (id integer PRIMARY KEY, code varchar(20) NOT NULL);
CREATE UNIQUE INDEX coupons_by_code ON coupons (code);
ALTER TABLE orders ADD COLUMN discount integer NOT NULL DEFAULT 0;
UPDATE orders SET discount = 5 WHERE status = 'new';
