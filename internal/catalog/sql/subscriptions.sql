-- The subscriptions whose connection string matches $1.
SELECT oid FROM pg_subscription WHERE subconninfo ~* $1
