-- The image gives its user every privilege on the database.
REVOKE ALL ON shop.* FROM writegate;
GRANT SELECT, INSERT, UPDATE, DELETE, SHOW VIEW ON shop.* TO writegate;
