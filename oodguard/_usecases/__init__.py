"""What oodguard does for a user. Each use case owns its transactions."""
