"""All SQL. Each module declares its tables beside the queries that use them."""
