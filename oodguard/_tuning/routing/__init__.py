"""The router: choosing, learning, replaying and showing."""
