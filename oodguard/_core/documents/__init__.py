"""Results for people, as blocks that any renderer can draw."""
