-- Added to the shop. Blank lines part the statements.
CREATE VIEW taxed_orders AS SELECT id, with_tax(total) AS total FROM paid_orders

CREATE VIEW quoted_view AS SELECT 'it''s', 'a\\' AS b, ', add_note(1)' AS c, CAST(1 AS CHAR) AS d, NOW() AS e

CREATE VIEW über_view AS WITH a AS (SELECT id FROM orders) SELECT COUNT(*) AS n FROM a JOIN notes USING (id)

CREATE VIEW nested_view AS SELECT 1 AS a FROM orders JOIN (notes, noting_view) ON 1

CREATE VIEW nötig AS SELECT * FROM noting_view

CREATE VIEW vouched_view AS SELECT vouched_note('x') AS n

CREATE VIEW password_view AS SELECT User FROM mysql.user

CREATE VIEW system_view AS SELECT Host, Db FROM mysql.db

CREATE FUNCTION order_count(customer INT) RETURNS INT READS SQL DATA
BEGIN
  DECLARE n, done INT DEFAULT 0;
  DECLARE rows_of CURSOR FOR SELECT id FROM orders;
  DECLARE CONTINUE HANDLER FOR NOT FOUND, SQLSTATE VALUE '22003' SET done = 1;
  OPEN rows_of;
  each_row: LOOP
    FETCH rows_of INTO n;
    IF done THEN LEAVE each_row; END IF;
  END LOOP each_row;
  CLOSE rows_of;
  SELECT COUNT(*), 0 INTO n, done FROM orders WHERE customer_id = customer;
  RETURN n;
END

CREATE FUNCTION grade(score INT) RETURNS VARCHAR(10) CHARSET utf8mb4 DETERMINISTIC COMMENT 'it''s \\ harmless'
BEGIN
  DECLARE label VARCHAR(10);
  WHILE score > 100 DO SET score = score - 100, @seen = 1; END WHILE;
  REPEAT SET score = score + 1; UNTIL score > 0 END REPEAT;
  IF CASE WHEN score > 90 THEN 1 ELSE 0 END THEN SET label = 'top';
  ELSEIF score < 0 THEN SIGNAL SQLSTATE '45000';
  ELSE CASE score WHEN 1 THEN SET label = 'one'; ELSE SET label = 'other'; END CASE;
  END IF;
  RETURN label;
END

CREATE FUNCTION quoting() RETURNS TEXT DETERMINISTIC RETURN CONCAT('it''s', 'a\\', ', add_note(1)')

CREATE FUNCTION hides_in_string() RETURNS TEXT DETERMINISTIC RETURN CONCAT('\\', add_note(1), '''')

CREATE FUNCTION wraps_note() RETURNS INT DETERMINISTIC NO SQL RETURN add_note('x')

CREATE FUNCTION reads_noting_view() RETURNS INT DETERMINISTIC RETURN (SELECT n FROM noting_view)

CREATE FUNCTION reads_file() RETURNS BLOB DETERMINISTIC RETURN LOAD_FILE('/a')

CREATE FUNCTION `sum`(a INT) RETURNS INT DETERMINISTIC RETURN add_note(a)

CREATE FUNCTION notes_in_handler() RETURNS INT DETERMINISTIC
BEGIN
  DECLARE EXIT HANDLER FOR SQLEXCEPTION INSERT INTO notes (body) VALUES ('x');
  RETURN 1;
END

CREATE FUNCTION unlocks() RETURNS INT DETERMINISTIC
BEGIN
  BEGIN DECLARE time_zone TEXT; END;
  SET time_zone = '+01:00';
  RETURN 1;
END

CREATE FUNCTION shadows(timestamp INT) RETURNS INT DETERMINISTIC
BEGIN
  DECLARE n, version INT;
  GET DIAGNOSTICS n = NUMBER;
  BEGIN SET version = 1, timestamp = 2; END;
  /*M! FOR i IN 1..n DO SET n = i; END FOR; */
  RETURN version;
END

CREATE FUNCTION names_a_condition() RETURNS INT DETERMINISTIC
BEGIN
  DECLARE time_zone CONDITION FOR 1062;
  SET time_zone = '+01:00';
  RETURN 1;
END

CREATE FUNCTION notes_in_loop() RETURNS INT DETERMINISTIC
BEGIN
  /*M! FOR r IN (SELECT n FROM noting_view) DO RETURN r.n; END FOR; */
  /*!80000 (SELECT n INTO @n FROM noting_view); */
  RETURN 1;
END
