-- Sample data, in SQL that both databases read.
CREATE TABLE orders (id integer PRIMARY KEY, customer varchar(100) NOT NULL, total numeric(10, 2) NOT NULL, status varchar(20) NOT NULL);
INSERT INTO orders VALUES
  (1, 'Acorn Ltd', 10.00, 'paid'), (2, 'Acorn Ltd', 25.50, 'new'),
  (3, 'Birch & Co', 7.25, 'new'), (4, 'Birch & Co', 99.99, 'shipped');
