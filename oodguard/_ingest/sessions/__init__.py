"""Finding the session of a call that names none."""
