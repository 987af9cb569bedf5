"""What runs inside the watched application. Standard library only."""
